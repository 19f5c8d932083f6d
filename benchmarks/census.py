"""Writes the census: every distinct layer of the networks in census_networks.py.

The convolutions go to workloads/census_*.csv, and the layers between them to layers_*.csv. Half of
each task's networks are for tuning, and the other half only for reporting. A layer in both halves
goes to the first, so that the second has none that was tuned on.
"""

import csv
import zlib
from collections import defaultdict
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchmarks.census_networks import Network, networks
from benchmarks.census_rows import Call, Columns, conv_columns, layer_columns
from benchmarks.contests import WORKLOADS

TABLES = {"census": conv_columns, "layers": layer_columns}


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        # A dense block goes on adding to the list that it concatenates.
        args = [tuple(each) if isinstance(each, list) else each for each in args]
        self.calls.append(Call(getattr(function, "__name__", ""), args, kwargs or {}, result))
        return result


def calls_of(network: Network) -> list[Call]:
    with torch.device("meta"), torch.no_grad():
        run = network.build()
        with Recorder() as recorder:
            for shape in network.inputs:
                run(torch.empty(1, *shape))
    return recorder.calls


def main() -> None:
    by_task = defaultdict(list)
    for network in sorted(networks(), key=lambda each: zlib.crc32(each.name.encode())):
        by_task[network.task].append(network)
    seen: set[Columns] = set()
    for parity, half in enumerate(("tuning", "reported")):
        members = [network for group in by_task.values() for network in group[parity::2]]
        tables: dict[str, list[dict[str, object]]] = defaultdict(list)
        for network in members:
            calls = calls_of(network)
            for table, columns_of in TABLES.items():
                layers = dict.fromkeys(filter(None, map(columns_of, calls)))
                fresh = [layer for layer in layers if layer not in seen]
                seen.update(fresh)
                tables[table] += [
                    {"name": f"{network.name}_{index}", "family": network.task, **dict(layer)}
                    for index, layer in enumerate(fresh)
                ]
        for table, rows in tables.items():
            with (WORKLOADS / f"{table}_{half}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
            print(f"{table}_{half}.csv: {len(rows)} layers of {len(members)} networks")


if __name__ == "__main__":
    main()
