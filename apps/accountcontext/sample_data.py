"""A month in the books of a fictional firm, with fictional suppliers."""

from typing import Any

from pcx_worker.sdk import App, File, Record
from pcx_worker.sdk.conventions import Sample

# Supplier, bill number, what was bought, category, net cents, days until it is due.
BILLS = [
    ("Example Hosting", "EH-2041", "Servers, one month", "hosting", 42_000, -5),
    ("Sample Offices", "R-117", "Rent, third floor", "rent", 250_000, 3),
    ("Placeholder Print", "88412", "Trade fair banners", "marketing", 31_500, 20),
]
VAT_PERCENT = 21


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "finance, approves claims: sees everything")
    ben = s.account("Ben Sample", "employee: sees his own claims")
    cleo = s.account("Cleo Demo", "employee: sees her own claims")
    s.add(None, "finance_members", account=ada, can_approve=True)

    def upload(owner: Record, title: str) -> Record:
        original = File(f"SAMPLE DOCUMENT\n{title}\n".encode(), f"{title}.txt")
        return s.add(owner, "documents", title=title, file=original)

    def claim(owner: Record, title: str, cents: int, status: str) -> Record:
        cost = {"amount_minor": cents, "currency": "EUR", "spent_on": s.day(-9)}
        receipt = upload(owner, f"Receipt for {title}")
        return s.add(owner, "claims", title=title, document=receipt, status=status, **cost)

    def pay(reference: str, cents: int, table: str, **debt: Record) -> None:
        money = {"amount_minor": cents, "currency": "EUR", "paid_on": s.day(-2)}
        payment = s.add(ada, "payments", reference=reference, **money)
        s.add(ada, table, payment=payment, payment_minor=cents, settled_minor=cents, **debt)

    bills = []
    for supplier, number, item, category, net, due in BILLS:
        tax = net * VAT_PERCENT // 100
        bill = s.add(
            ada,
            "bills",
            party=s.add(ada, "parties", name=supplier),
            number=number,
            document=upload(ada, f"Bill {number}"),
            net_minor=net,
            tax_minor=tax,
            gross_minor=net + tax,
            currency="EUR",
            issued_on=s.day(due - 30),
            due_on=s.day(due),
        )
        s.add(ada, "bill_lines", bill=bill, description=item, category=category, net_minor=net)
        bills.append(bill)
    hosting, rent, _ = bills
    host = {"party": hosting["party"]}
    production = s.add(ada, "billing_accounts", name="Production", customer_number="C-7731", **host)
    s.change(ada, hosting, billing_account=production, status="reviewed")
    s.change(ada, rent, status="reviewed")
    pay("BANK-5001", hosting["gross_minor"], "payment_allocations", bill=hosting)
    plan = {"amount_minor": 50_820, "currency": "EUR", "period": "month", "renews_on": s.day(11)}
    s.add(ada, "subscriptions", name="Servers", billing_account=production, **host, **plan)

    train = s.change(
        ada, claim(ben, "Train to the trade fair", 8_640, "submitted"), status="approved"
    )
    pay("BANK-5002", 8_640, "claim_reimbursements", claim=train)
    claim(ben, "Lunch with a customer", 5_450, "submitted")
    claim(cleo, "Drawing tablet", 18_900, "draft")
    return s.result("""
        SELECT c.title, u.name AS claimant, c.status, c.amount_minor / 100.0 AS amount, c.currency
        FROM claims c JOIN user_directory u ON u.id = c.owner ORDER BY c.title
    """)
