import json

from support import CASES, cli, solo

from counterpoint import export, loads


def test_topology_is_tracefix_ir():
    topology = json.loads(cli("export", CASES / "free_machine.py", "--to", "topology").stdout)
    assert [agent["id"] for agent in topology["agents"]] == ["operator_0", "operator_1", "operator_2", "supplier"]
    assert topology["resources"][1:] == [
        {"id": "mill", "type": "Lock"},
        {"id": "blanks", "type": "Counter", "config": {"initial": 2}},
    ]
    last = {"id": "supplier_to_operator_2", "from": "supplier", "to": "operator_2", "labels": ["refilled"]}
    assert topology["channels"][-1] == last


def test_mermaid_shows_messages_and_resources():
    assert export(CASES / "waits_holding_lock.py", "mermaid")["waits_holding_lock.mmd"].splitlines() == [
        "flowchart LR",
        '    agent_cook["cook"]',
        '    agent_baker["baker"]',
        '    lock_oven[("oven: lock")]',
        '    agent_baker -->|"dough"| agent_cook',
        "    agent_cook -.- lock_oven",
        "    agent_baker -.- lock_oven",
    ]


def test_a_label_cannot_leave_its_quotes():
    (text,) = export(loads(solo("""send(solo, '"|<b>')""")), "mermaid").values()
    assert '|"#34;#124;#60;b#62;"|' in text
