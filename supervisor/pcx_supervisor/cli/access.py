"""The `access` command, which shows how many rows of each table each account can see."""

from argparse import Namespace
from typing import Any

from pcx_supervisor.cli.printing import print_json, print_table
from pcx_supervisor.cli.remote import ask


def access(arguments: Namespace) -> None:
    email = getattr(arguments, "as")
    report = ask(arguments, app=arguments.app, email=email)
    totals = report["tables"]
    if arguments.json:
        print_json(report)
    elif email is None:
        rows = ([each["email"], *map(each["rows"].get, totals)] for each in report["accounts"])
        print_table(["ACCOUNT", *totals], [["(all rows)", *totals.values()], *rows])
    else:
        for account in report["accounts"]:
            _print_account(account, totals)


def _print_account(account: dict[str, Any], totals: dict[str, int]) -> None:
    rows = [(table, account["rows"][table], total) for table, total in totals.items()]
    print_table(("TABLE", "SEES", "OF"), rows)
    if account["sets"]:
        print()
        print_table(("SET", "ROWS"), account["sets"].items())
