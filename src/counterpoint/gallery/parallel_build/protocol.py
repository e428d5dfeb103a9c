"""A coordinator hands jobs to whichever worker is free, and hands a job out again if its worker dies."""

from counterpoint.lang import Lock, Pool, agent, goal, receive, send, work

WORKERS = 3
licenses = Pool(2)
cache = Lock()

goal("link")


@agent(reliable=True)
def coordinator():
    """You hand out the jobs, and link the program."""
    queue = ["core"]
    idle = set()
    awaited = {worker[i]: "" for i in range(WORKERS)}  # Who owes an answer, and for which job.
    # Idle workers are kept until nothing is awaited, since a job may yet come back.
    while awaited:
        message = receive(sorted(awaited), "free", "crashed")
        job = awaited.pop(message.sender)
        if message.label == "crashed":
            if job:
                queue.append(job)
        else:
            idle.add(message.sender)
            if job == "core":
                queue += ["net", "ui"]
        while queue and idle:
            chosen = min(idle)
            idle.remove(chosen)
            awaited[chosen] = queue.pop(0)
            send(chosen, awaited[chosen])
    send(worker, "stop")
    with cache, licenses:
        work("link", "Link the modules.", uses=[cache, licenses], after=["compile_core", "compile_net", "compile_ui"])


@agent(count=WORKERS)
def worker(i):
    """You compile whatever you are given."""
    while True:
        send(coordinator, "free")
        match job := receive(coordinator, "core", "net", "ui", "stop").label:
            case "core":
                with cache, licenses:
                    work("compile_core", "Compile the core into the cache.", uses=[licenses, cache])
            case "net" | "ui":
                with licenses:
                    work(f"compile_{job}", "Compile the module.", uses=[licenses], after=["compile_core"])
            case "stop":
                return
