"""`counterpoint run`."""

from pathlib import Path
from typing import Any

import click

import counterpoint
from counterpoint.cli import options, reports
from counterpoint.cli.output import Exit, count, progress_line, say_json, warn
from counterpoint.cli.runs import start_run
from counterpoint.cli.status import show_status
from counterpoint.errors import CounterpointError, Place


@click.command("run")
@options.file
@click.option("--simulate", is_flag=True, help="Play every role with seeded random choices. Nothing is stored.")
@options.seed
@click.option("--steps-max", type=click.IntRange(1), default=100_000, metavar="N", help="Stop a simulation here.")
@options.model
@options.workdir
@options.team
@click.option("--resume", metavar="RUN", help="Go on with this run.")
@click.option("--transcript", type=options.PATH, metavar="FILE", help="Add each exchange with the model to it.")
@options.notify
@options.db
@options.as_json
@options.constants
@options.crashes
@options.timeouts
@options.items_max
def run_command(
    file: Path,
    simulate: bool,
    seed: int,
    steps_max: int,
    access: dict[str, Any],
    resume: str | None,
    transcript: Path | None,
    notify: str | None,
    as_json: bool,
    constants: dict[str, Any],
    **flags: Any,
) -> Exit:
    """Run the whole team under the monitor, with a model or at random."""
    if simulate:
        if access["model"] or resume or flags["humans"]:
            raise CounterpointError("--simulate plays every role itself. Leave out --model, --human and --resume.")
        protocol = counterpoint.load(file, constants=constants)
        rules = {name: flags[name] for name in ("crashes", "timeouts", "items_max")}
        played = counterpoint.simulate(protocol, seed=seed, steps_max=steps_max, **rules)
        say_json({"file": str(file), **played.to_json()}) if as_json else reports.show_simulation(str(file), played)
        return reports.EXITS[played.status]

    from counterpoint.llm.access import connect
    from counterpoint.runtime.people.attendant import Attendant

    options.protect([file], transcript)
    access["transcript"] = transcript
    connect(**access)  # A model or a transcript that cannot be used should not leave a run behind.
    if not (run := reopen(file, resume, flags["db"]) if resume else start_run(file, constants, as_json, flags)):
        return Exit.FAULT
    warn(f"Run {run.id}. If it stops, go on with --resume {run.id}.")
    attendant = Attendant(run, notify=notify, warn=warn)
    with run, attendant, progress_line(lambda status: count(status.steps, "step")) as progress:
        result = counterpoint.play(run, workdir=flags["workdir"], progress=None if run.humans else progress, **access)
    if as_json:
        say_json(result.to_json())
    else:
        show_status(result.status, to_go_on=f"give this command again, with --resume {run.id}")
        if resume:
            reports.paragraph(f"Since it was resumed: {result.usage}")
    return Exit.OK if result.status.status == "finished" else Exit.INCONCLUSIVE


def reopen(file: Path | None, run_id: str, db: str | None) -> "counterpoint.Run":
    """Open a run, and refuse a file that is not its protocol."""
    run = counterpoint.open_run(run_id, db=db)
    if file and counterpoint.load(file, constants=run.protocol.constants).source.text != run.protocol.source.text:
        run.close()
        raise CounterpointError(
            f"This is not the text that run {run_id} was started with. Start a new run.", Place(str(file))
        )
    return run
