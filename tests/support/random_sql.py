"""Seeded, deterministic statements whose row order is left to the planner."""

import random

WORDS = ("ant", "bee", "cat", "dog", "eel")
BUILT_IN = ("sqlite_schema", "sqlite_temp_schema", "sqlite_stat1", "dbstat", "pragma_table_list")


class Statements:
    """`exposed` and `hidden` map table names to column names. Hidden names are tried too."""

    def __init__(self, seed, exposed, hidden):
        self._random = random.Random(seed)
        self._exposed = exposed
        self._hidden_tables = [*(hidden.keys() - exposed.keys()), *BUILT_IN]
        self._hidden_tables.sort()
        self._hidden_columns = [*(name for names in hidden.values() for name in names), "rowid"]
        self._aliases = 0

    def statement(self):
        self._aliases = 0
        prefix = self._pick("EXPLAIN ", "EXPLAIN QUERY PLAN ") if self._chance(0.04) else ""
        if self._chance(0.1):
            operator = self._pick("UNION", "UNION ALL", "EXCEPT", "INTERSECT")
            return f"{prefix}{self._one_column()} {operator} {self._one_column()}"
        return prefix + self._select()

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _chance(self, share):
        return self._random.random() < share

    def _value(self):
        return self._pick(f"'{self._pick(*WORDS)}'", str(self._random.randrange(5)))

    def _source(self):
        """Its SQL, its alias and its exposed columns."""
        self._aliases += 1
        alias, table = f"t{self._aliases}", self._pick(*self._exposed)
        columns = self._exposed[table]
        if self._chance(0.03):
            table = self._pick(*self._hidden_tables, f"main.{table}")
        elif self._chance(0.15):
            table = self._pick(
                f"(SELECT * FROM {table})",
                f"(SELECT * FROM {table} LIMIT 9)",
                f"(WITH w AS MATERIALIZED (SELECT * FROM {table}) SELECT * FROM w)",
            )
        return f"{table} {alias}", alias, columns

    def _column(self, scope):
        alias, columns = self._pick(*scope)
        return f"{alias}.{self._pick(*(self._hidden_columns if self._chance(0.01) else columns))}"

    def _condition(self, scope, depth=0):
        column, value = self._column(scope), self._value()
        if depth < 2 and self._chance(0.3):
            parts = self._condition(scope, depth + 1), self._condition(scope, depth + 1)
            return "(" + self._pick(" AND ", " OR ").join(parts) + ")"
        if depth < 2 and self._chance(0.15):
            source, alias, columns = self._source()
            inner = self._column([(alias, columns)])
            return self._pick(
                f"{column} IN (SELECT {inner} FROM {source})",
                f"{column} = (SELECT {inner} FROM {source})",
                f"EXISTS (SELECT 1 FROM {source} WHERE {inner} = {column})",
            )
        return self._pick(
            f"{column} = {value}",
            f"{column} = {value}",
            f"{column} > {value}",
            f"{column} IN ({value}, {self._value()})",
            f"lower({column}) = {value}",
            f"{column} GLOB 'b*'",
            # Which row fails first shows in the message.
            f"CASE WHEN {column} = {value} THEN json_extract('1', '!' || {scope[0][0]}.id) END",
        )

    def _from(self):
        text, alias, columns = self._source()
        scope = [(alias, columns)]
        for _ in range(self._pick(0, 0, 0, 1, 1, 2)):
            if self._chance(0.15):
                name = self._pick(*self._hidden_columns, *columns, "name")
                guess = f"(SELECT {self._value()} AS {name})"
                text += self._pick(f" JOIN {guess} USING ({name})", f" NATURAL JOIN {guess}")
                continue
            source, *joined = self._source()
            kind = self._pick("JOIN", "JOIN", "LEFT JOIN", "CROSS JOIN", "FULL JOIN")
            text += f" {kind} {source} ON {self._column(scope)} = {self._column([joined])}"
            scope.append(tuple(joined))
        if self._chance(0.6):
            text += f" WHERE {self._condition(scope)}"
        return text, scope

    def _one_column(self):
        text, scope = self._from()
        return f"SELECT {self._column(scope)} FROM {text}"

    def _select(self):
        text, scope = self._from()
        one, other = self._column(scope), self._column(scope)
        sql = self._pick(
            f"SELECT * FROM {text}",
            f"SELECT {one} FROM {text}",
            f"SELECT {one}, {other} FROM {text}",
            f"SELECT DISTINCT {one} FROM {text}",
            f"SELECT count(*) FROM {text}",
            f"SELECT max({one}), {other} FROM {text}",
            f"SELECT group_concat({one}) FROM {text}",
            f"SELECT {one}, json_group_array({other}) FROM {text} GROUP BY 1",
            f"SELECT {one}, row_number() OVER (PARTITION BY {other}) FROM {text}",
        )
        if self._chance(0.3):
            sql += f" ORDER BY {other}{self._pick('', ' DESC')}"
        return sql + (" LIMIT 3" if self._chance(0.2) else "")
