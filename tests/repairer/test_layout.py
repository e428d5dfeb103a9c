"""A repair changes the lines that it must, in the file's own style."""

from counterpoint import loads, repair

HEAD = "from counterpoint.lang import Lock, agent, work\n\ndoc = Lock()\n\n@agent\ndef writer():\n"


def mended(text):
    result = repair(loads(text))
    assert result.repaired, result.reason
    return result.text


def test_new_block_is_indented_as_the_others_are():
    for unit in ("\t", "  ", "    "):
        text = mended(f'{HEAD}{unit}work("write", uses=[doc])\n')
        assert text == f'{HEAD}{unit}with doc:\n{unit}{unit}work("write", uses=[doc])\n'


def test_comments_stay_with_their_statement():
    text = mended(f'{HEAD}    # Above.\n    work("write", uses=[doc])  # Beside.\n')
    assert text == f'{HEAD}    with doc:\n        # Above.\n        work("write", uses=[doc])  # Beside.\n'


def test_indenting_a_call_leaves_its_long_string_alone():
    text = mended(f'{HEAD}    work("é", """One.\n  # Two.\n\nThree.""", uses=[doc])\n')
    assert text == f'{HEAD}    with doc:\n        work("é", """One.\n  # Two.\n\nThree.""", uses=[doc])\n'


def test_one_liner_that_no_edit_touches_stays_on_one_line():
    line = '    if True: work("think"); work("plan")\n'
    assert line in mended(f'{HEAD}{line}    work("write", uses=[doc])\n')


def test_missing_final_newline_stays_missing():
    assert mended(f'{HEAD}    work("write", uses=[doc])').endswith("uses=[doc])")


def test_import_over_several_lines_gains_lines():
    agents = '@agent\ndef a():\n    work("x")\n\n@agent\ndef b():\n    work("y", after=["x"])\n'
    text = mended(f"from counterpoint.lang import (\n    agent,\n    work,\n)\n\n{agents}")
    assert text.startswith("from counterpoint.lang import (\n    agent,\n    receive,\n    send,\n    work,\n)\n")
