"""One case of a match keeps a slot."""

from counterpoint.lang import Pool, acquire, agent, decide, release, work

browsers = Pool(2)


@agent(count=3)
def crawler(i):
    acquire(browsers)
    match decide("What is on the page?", "article", "login", "nothing"):
        case "article":
            work(f"read-{i}", uses=[browsers])
            release(browsers)
        case "login":
            work(f"sign-in-{i}", uses=[browsers])
        case _:
            release(browsers)
