"""The page of a counterexample, in a real browser."""

from support import CASES, cli


def open_page(page, protocol, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    cli("check", protocol, "--html", tmp_path / "trace.html")
    page.goto((tmp_path / "trace.html").as_uri())
    assert requests == [page.url]


def test_stepping_moves_through_the_diagram_and_the_source(page, tmp_path):
    open_page(page, CASES / "hub_leaves_early.py", tmp_path)
    assert page.inner_text("#status") == "deadlock"
    assert "will never get approve or revise" in page.inner_text("#summary")
    assert page.locator("svg.names text").all_text_contents() == ["author[0]", "author[1]", "reviewer"]
    assert page.locator(".arrow:not(.unread)").count() == 4
    assert page.inner_text("#position") == "At the end: author[1] waits for approve or revise from reviewer"

    page.click("#first")
    page.keyboard.press("ArrowRight")
    page.click("#next")
    assert page.inner_text("#position") == "Step 3 of 14: author[0] sends patch to reviewer"
    assert page.inner_text(".line.current").strip() == 'send(reviewer, "patch")'
    assert page.locator(".step.later").count() == 12
    page.locator(".step text:not(.note)").nth(5).click()
    assert "decide" in page.inner_text(".line.current")


def test_text_from_a_protocol_stays_text(page, tmp_path):
    attack = "</script><img src=x onerror=document.body.remove()> $data <!--"
    (tmp_path / "evil.py").write_text(f"@agent\ndef a():\n    work({attack[:30]!r})\n    assert False, {attack!r}\n")
    open_page(page, tmp_path / "evil.py", tmp_path)
    assert attack in page.inner_text("#summary")
    assert attack in page.inner_text("#source")
    assert page.locator("img").count() == 0


def test_a_verified_protocol_replaces_a_stale_page(page, tmp_path):
    open_page(page, CASES / "review_loop.py", tmp_path)
    assert page.inner_text("#status") == "verified"
    assert not page.is_visible("#controls")
