"""Set a team up around a run, play it, and take it down again."""

import asyncio
import fcntl
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from counterpoint.coding_agents.recipes import Recipe
from counterpoint.errors import CounterpointError
from counterpoint.files import os_errors
from counterpoint.llm import Budget
from counterpoint.protocol import Protocol
from counterpoint.protocol.narration import listing
from counterpoint.protocol.tools import restricted_tools
from counterpoint.runtime.launch.approvals import Approvals
from counterpoint.runtime.launch.coding_agent import CodingAgentPlayer, Services
from counterpoint.runtime.launch.lineup import Person, Program, kind_of
from counterpoint.runtime.launch.plan import MERGE, Plan, home_of
from counterpoint.runtime.launch.program import ProgramPlayer
from counterpoint.runtime.launch.sandboxes import Sandboxes
from counterpoint.runtime.launch.tool_server import TOOLS, AgentTools
from counterpoint.runtime.launch.worktrees import Worktrees, WorktreeSeat
from counterpoint.runtime.people.attendant import Attendant
from counterpoint.runtime.runs import Run
from counterpoint.runtime.serving.http import Listener
from counterpoint.runtime.team.person import PersonPlayer
from counterpoint.runtime.team.playing import play_team, seated
from counterpoint.runtime.team.seat import Player, Tell
from counterpoint.runtime.team.spending import Spending
from counterpoint.runtime.team.terminal import Terminal
from counterpoint.runtime.team.user_tools import UserTools
from counterpoint.runtime.writes.git import Repository
from counterpoint.runtime.writes.merging import Merger, Outcome

_FILE_TOOLS = ("list_files", "read_file", "write_file")


class Launch:
    """A plan that has been checked as far as it can be without a run, so that bad input leaves none behind.

    `tell` hears the progress. A line about the whole team has no agent's name.
    """

    def __init__(
        self,
        protocol: Protocol,
        plan: Plan,
        workdir: Path,
        *,
        budget: Budget,
        tell: Tell,
        humans: Iterable[str] = (),
        confine: bool = True,
    ) -> None:
        self._plan, self._budget, self._print, self._confine = plan, budget, tell, confine
        self._terminal = Terminal()
        self.lineup = plan.lineup(protocol, humans)
        self._deadlines, self._merging_boards = plan.seconds_by_work(protocol), plan.merging_boards(protocol)
        self._repository = Repository(workdir)
        for path in (each for each in plan.writable if not Path(each).expanduser().exists()):
            raise CounterpointError(f"--writable {path} is not there. Make it first.")
        base_url = plan.base_url or os.environ.get("COUNTERPOINT_BASE_URL")
        kinds = {player: kind_of(player, budget, base_url) for player in dict.fromkeys(self.lineup.values())}
        self._kinds = {agent: kinds[player] for agent, player in self.lineup.items()}
        self.outcome: Outcome | None = None
        """What the run has left in the repository, once `play` has ended in any way."""

    def _tell(self, agent: str, line: str) -> None:
        with suppress(OSError):  # A closed terminal must not stop a step half way.
            self._terminal.make_room()
        self._print(agent, line)

    @property
    def humans(self) -> list[str]:
        return [agent for agent, kind in self._kinds.items() if isinstance(kind, Person)]

    async def play(self, run: Run, listener: Listener) -> None:
        """Play the run until it is over or halted. However this ends, no player is left running.

        Raises:
            CounterpointError: The team could not be set up. The run is then halted, unless another process plays it.
        """
        home = home_of(run.id)
        with _alone_in(home):
            try:
                self._plan.save(run.id)
                locks = {each.name: each.files for each in run.protocol.resources}
                merger = Merger(self._repository, run.id, home, run.workdir.resolve(), locks)
            except CounterpointError as error:
                _halt(run, error)
                raise
            worktrees = Worktrees(run, merger, self._merging_boards, self._plan.merge_at or MERGE, self._tell)
            seats = [WorktreeSeat(worktrees, agent) for agent in self.lineup]
            link, warn = partial(listener.page, run), partial(self._tell, "")
            with seated(seats), Attendant(run, notify=self._plan.notify, link=link, warn=warn):
                try:
                    if not run.is_over:  # Otherwise its worktrees are only cleared away.
                        await self._play(worktrees, seats, listener)
                except BaseException as error:
                    _halt(run, error)
                    raise
                finally:
                    worktrees.close()
                    self.outcome = merger.outcome(self.lineup)
            if not self.outcome.folders and run.is_over:
                shutil.rmtree(home, ignore_errors=True)

    async def _play(self, worktrees: Worktrees, seats: list[WorktreeSeat], listener: Listener) -> None:
        run, terminal, user_tools = worktrees.run, self._terminal, UserTools()
        spending, tools = Spending(run, self._budget), AgentTools(user_tools)
        services = Services(tools=tools, approvals=Approvals(terminal, self._plan.allowed), spending=spending)
        sandboxes = Sandboxes(run, worktrees.merger, self._plan.writable, confine=self._confine)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(user_tools.close)
            for server in self._plan.servers:
                await user_tools.connect(server, run.workdir, [*TOOLS, *_FILE_TOOLS])
            await stack.enter_async_context(tools.listening())
            await stack.enter_async_context(listener.running(run))
            self._announce(run, worktrees.merger, listener, sandboxes, user_tools)
            players: list[Player] = []
            for seat in seats:
                match kind := self._kinds[seat.name]:
                    case Person():
                        players.append(PersonPlayer(seat, terminal, listener.page(run, seat.name)))
                    case Program(command):
                        players.append(ProgramPlayer(seat, command, sandboxes.view_of(seat)))
                    case Recipe():
                        players.append(CodingAgentPlayer(seat, _direct(kind), sandboxes.view_of(seat, kind), services))
                    case _:
                        from counterpoint.runtime.team.model import ModelPlayer

                        if kind.on_spent is None:
                            kind.on_spent = spending.add
                            await stack.enter_async_context(kind)
                        players.append(ModelPlayer(seat, kind, spending, user_tools))
                stack.push_async_callback(players[-1].stop)
            await worktrees.do(worktrees.settle)
            await self._start_one_of_each(players)
            await play_team(run, players, self._budget, deadlines=self._deadlines)

    async def _start_one_of_each(self, players: list[Player]) -> None:
        """So an agent that is not logged in is found before any other has spent a token."""
        agents = [each for each in players if isinstance(each, CodingAgentPlayer)]
        left = [each for each in agents if not each.seat.run.peek(each.seat.name).finished]
        first = {self.lineup[each.seat.name]: each for each in reversed(left)}
        for error in filter(
            None, await asyncio.gather(*(each.start() for each in first.values()), return_exceptions=True)
        ):
            raise error

    def _announce(self, run: Run, merger: Merger, listener: Listener, sandboxes: Sandboxes, tools: UserTools) -> None:
        lines = [f"Run {run.id}, on the branch {merger.branch}. Watch it at {listener.page(run, None)}"]
        lines += [_who_plays(run.protocol, self.lineup)]
        lines += [f"{name} can answer at {listener.page(run, name)}" for name in self.humans]
        if self._merging_boards:
            lines += [f"An item's changes go to that branch when {self._plan.merge_at or MERGE} succeeds."]
        if uncommitted := listing(self._repository.uncommitted()):
            lines += [f"Agents do not see what you have not committed, which stays as it is: {uncommitted}"]
        if not sandboxes.bubblewrap and any(isinstance(each, Recipe | Program) for each in self._kinds.values()):
            why = "bubblewrap is missing or does not start" if self._confine else "of --no-sandbox"
            lines += [f"Nothing is confined, because {why}. A shell command needs your approval, or --allow shell."]
        recipes = [each for each in self._kinds.values() if isinstance(each, Recipe)]
        for name in {each.name for each in recipes if each.has_sandbox and not sandboxes.confines(each)}:
            lines += [f"{name} runs commands in its own sandbox, and asks only to leave it. It can read the store."]
        lines += dict.fromkeys(each.caveat for each in recipes if each.caveat)
        own = sorted(restricted_tools(run.protocol) - {*tools.listed, *_FILE_TOOLS})
        if own and recipes:
            lines += [f"No --mcp server has {listing(own)}, so an agent is held to its step only if it asks first."]
        for line in lines:
            self._tell("", line)


def _who_plays(protocol: Protocol, lineup: Mapping[str, str]) -> str:
    """So that the user sees it if a role that is meant for a person or a program has gone to a model."""
    roles = defaultdict[str, dict[str, None]](dict)
    for agent in protocol.agents:
        is_alike = len({lineup[each.name] for each in protocol.agents if each.group == agent.group}) == 1
        roles[lineup[agent.name]][agent.group if is_alike else agent.name] = None
    return "; ".join(f"{listing(names, words_max=None)}: {player}" for player, names in roles.items())


def _direct(recipe: Recipe) -> Recipe:
    """An agent must reach the tool server without the user's proxy."""
    hosts = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    return replace(recipe, environment={**recipe.environment, "NO_PROXY": hosts, "no_proxy": hosts})


def _halt(run: Run, error: BaseException) -> None:
    with suppress(CounterpointError):
        run.halt(str(error).rstrip(".") or "it was interrupted")


@contextmanager
def _alone_in(home: Path) -> Iterator[None]:
    with os_errors("The folder for the worktrees cannot be made", home):
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        handle = os.open(home, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CounterpointError(f"Another `counterpoint up` plays run {home.name}. End that one first.") from None
        yield
    finally:
        os.close(handle)
