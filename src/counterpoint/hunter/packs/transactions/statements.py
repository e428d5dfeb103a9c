"""The SQL that sessions run. A trace shows these very texts, with `t` for the scratch table."""

from counterpoint.hunter.packs.transactions.history import INITIAL

_ROWS = ", ".join(f"('{key}', {value})" for key, value in INITIAL.items() if value is not None)

CREATE = "CREATE TABLE {table} (k text PRIMARY KEY, v integer, old integer)"
FILL = f"INSERT INTO {{table}} (k, v) VALUES {_ROWS}"
STATEMENTS = {
    "begin": "BEGIN",
    "select": "SELECT v FROM {table} WHERE k = '{key}'",
    "scan": "SELECT k, v FROM {table}",
    "update": "UPDATE {table} SET v = {op}, old = v WHERE k = '{key}' RETURNING old",
    "insert": "INSERT INTO {table} (k, v) VALUES ('{key}', {op})",
    "commit": "COMMIT",
    "rollback": "ROLLBACK",
}


def shown(template: str) -> str:
    return template.replace("{table}", "t") + ";"
