"""What a label seems to mean. The checker cannot tell "approve" from "reject", and a repair must not swap them.

These only rank and rule out edits. A label in another language is neither, and gets the cautious default.
"""

import re

_REFUSAL = re.compile(
    r"abort|cancel|decline|deny|denied|error|fail|invalid|reject|refus|shutdown|skip|stop|veto|\b(no|not|nack|red)\b"
)
_APPROVAL = re.compile(r"accept|allow|approv|commit|confirm|grant|succe|\b(go|green|ok|pass|passed|valid|won|yes)\b")


def is_refusal(label: str) -> bool:
    return bool(_REFUSAL.search(_words(label)))


def is_approval(label: str) -> bool:
    return bool(_APPROVAL.search(_words(label))) and not is_refusal(label)


def are_opposed(one: str, other: str) -> bool:
    return (is_refusal(one) and is_approval(other)) or (is_approval(one) and is_refusal(other))


def _words(label: str) -> str:
    return label.lower().replace("_", " ")
