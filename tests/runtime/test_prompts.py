from random_protocols import random_protocol
from support import CASES, WORKLOADS, cli, seeds

from counterpoint import load, loads, prompts


def test_a_prompt_gives_role_peers_resources_and_procedure(tmp_path):
    assert cli("prompts", CASES / "review_loop.py", "--out", tmp_path).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["editor.md", "writer-0.md", "writer-1.md"]
    text = (tmp_path / "writer-1.md").read_text()
    for line in (
        "You write one section",
        "- editor: You send draft. You receive accept or revise.",
        "- doc: a lock.",
        "`i` is 1",
    ):
        assert line in text
    assert text.partition("## Your procedure\n\n")[2].partition("\n\n")[0].splitlines() == [
        "- Repeat:",
        "  - While holding `doc`:",
        '    - Do the work "draft-{i}": "Write or revise your section." It needs `doc`.',
        '  - Send "draft" to `editor`.',
        '  - Receive "accept" or "revise" from `editor`. If its label is "accept":',
        "    - Leave the loop.",
    ]


def test_a_prompt_grows_with_the_source_and_not_with_the_automaton():
    small, large = (prompts(load(WORKLOADS / "review.py", constants={"N": n}))["editor"] for n in (2, 8))
    assert len(large) < len(small) + 60


def test_every_step_of_random_protocols_is_in_the_prompt():
    for seed in seeds(60):
        protocol = loads(random_protocol(seed))
        for agent, text in zip(protocol.agents, prompts(protocol).values(), strict=True):
            procedure = text.partition("## Your procedure")[2].partition("## How to act")[0]
            words = {
                "work": "Do the work",
                "decide": "Decide",
                "send": "Send",
                "receive": "Receive",
                "take": "Take one",
                "put": "Add one",
            }
            assert all(words.get(node.step.verb, "") in procedure for node in agent.nodes), seed
