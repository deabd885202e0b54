"""Compares `sessionlog.langgraph.Saver` with `SqliteSaver`, and prints a Markdown table.

A step is a reply with a tool call, and that call's result. Both savers sync each write. With `--check`, the exit
status says whether the figures are within their bounds.
"""

import argparse
import contextlib
import gc
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer

from sessionlog.langgraph import Saver

SIZES = [200] * 70 + [2_000] * 25 + [20_000] * 5
RESUMES = 41

Opener = Callable[[Path], contextlib.AbstractContextManager[Any]]


class DeltaState(TypedDict):
    """Messages of which a checkpoint holds only the changes."""

    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


class Figures(NamedTuple):
    """One row of the table."""

    disk_mb: float
    step_ms: float
    first_resume_ms: float
    resume_ms: float


@contextlib.contextmanager
def sqlite_saver(folder: Path) -> Iterator[SqliteSaver]:
    """Open LangGraph's own saver."""
    with contextlib.closing(sqlite3.connect(folder / "threads.db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous=FULL")
        yield SqliteSaver(connection)


def make_texts(count: int) -> list[str]:
    """Return distinct texts in the exact mix of sizes."""
    dice = random.Random(1)
    sizes = [size for _ in range(0, count, len(SIZES)) for size in dice.sample(SIZES, len(SIZES))]
    return [dice.randbytes(size // 2).hex(" ", 4)[:size] for size in sizes[:count]]


def make_graph(state: type, texts: list[str]) -> Any:
    """Return a graph that says the texts, as replies and results in turn."""

    def model(values: Any) -> Any:
        count = len(values["messages"])
        call = {"id": f"call-{count}", "name": "read", "args": {"page": count}}
        return {"messages": [AIMessage(texts[count - 1], tool_calls=[call])]}

    def tool(values: Any) -> Any:
        count = len(values["messages"])
        return {"messages": [ToolMessage(texts[count - 1], tool_call_id=f"call-{count - 1}")]}

    graph = StateGraph(state).add_node(model).add_node(tool).add_edge(START, "model").add_edge("model", "tool")
    return graph.add_conditional_edges("tool", lambda it: END if len(it["messages"]) > len(texts) else "model")


def measure(root: Path, savers: dict[str, Opener], state: type, texts: list[str]) -> dict[str, Figures]:
    """Run the conversation with each saver, and then load it twice with each of several new ones."""
    config = {"configurable": {"thread_id": "bench"}, "recursion_limit": len(texts) + 10}
    graph = make_graph(state, texts)
    folders = {name: Path(tempfile.mkdtemp(dir=root)) for name in savers}
    step_ms, first_ms, again_ms = {}, {name: [] for name in savers}, {name: [] for name in savers}
    for name, open_saver in savers.items():
        with open_saver(folders[name]) as saver:
            started = time.perf_counter()
            graph.compile(saver).invoke({"messages": [HumanMessage("Go")]}, config, durability="sync")
            step_ms[name] = (time.perf_counter() - started) * 1000 / (len(texts) / 2)
    # The savers take turns, so that a busy moment of the machine slows both.
    compiled = graph.compile()
    for name in list(savers) * RESUMES:
        # Freeing what the other saver has loaded must not be charged to this one.
        compiled.checkpointer = messages = again = None
        gc.collect()
        started = time.perf_counter()
        with savers[name](folders[name]) as compiled.checkpointer:
            messages = compiled.get_state(config).values["messages"]
            first_ms[name].append((time.perf_counter() - started) * 1000)
            started = time.perf_counter()
            again = compiled.get_state(config).values["messages"]
            again_ms[name].append((time.perf_counter() - started) * 1000)
        if [message.content for message in messages[1:]] != texts or again != messages:
            sys.exit(f"{name} did not give the conversation back")
    disk_mb = {name: sum(it.stat().st_size for it in folders[name].rglob("*")) / 1e6 for name in savers}
    return {
        name: Figures(
            disk_mb[name], step_ms[name], statistics.median(first_ms[name]), statistics.median(again_ms[name])
        )
        for name in savers
    }


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--folder", help="where to write about 1 GB for a moment; not a RAM disk")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--step-slack", type=float, default=1, help="by what factor a step may miss its bound")
    parser.add_argument("--resume-slack", type=float, default=1, help="the same for resuming with a new saver")
    options = parser.parse_args()
    texts = make_texts(2 * options.steps)
    savers: dict[str, Opener] = {"`SqliteSaver`": sqlite_saver, "sessionlog": Saver}
    with tempfile.TemporaryDirectory(dir=options.folder) as root:
        rows = measure(Path(root), savers, MessagesState, texts)
        theirs, ours = rows.values()
        delta = measure(Path(root), savers, DeltaState, texts)
    rows |= {f"{name} with `DeltaChannel`": figures for name, figures in delta.items()}

    title = f"{options.steps} steps, {sum(map(len, texts)) / 1e6:.2f} MB of text"
    print(f"| {title} | Disk | A step | Resuming with a new saver | Resuming again |")
    print("|---|---|---|---|---|")
    for name, row in rows.items():
        times = f"{row.step_ms:.1f} ms | {row.first_resume_ms:.0f} ms | {row.resume_ms:.0f} ms"
        print(f"| {name} | {row.disk_mb:.1f} MB | {times} |")
    targets = {
        "under 4 MB of disk": ours.disk_mb < 4,
        "steps at least twice as fast": 2 * ours.step_ms <= theirs.step_ms * options.step_slack,
        "resuming with a new saver no slower": ours.first_resume_ms <= theirs.first_resume_ms * options.resume_slack,
        "resuming again no slower": ours.resume_ms <= theirs.resume_ms,
    }
    missed = [target for target, is_met in targets.items() if not is_met]
    if options.check and missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
