"""Places engines on a Ray cluster."""

from typing import Any

from ._extras import require
from .errors import InvalidArgumentError

BATCH_ROWS = 64


def _gpu_share(dataset: Any) -> float:
    """Just over half of what the dataset's earlier stages leave of each GPU.

    All stages run at once, so each must leave some for the next. With half or less, Ray would put
    two actors of one stage on a GPU, and none on another.
    """
    left = 1.0
    for step in dataset._logical_plan.dag.post_order_iter():
        # Ray has no public view of a plan, and has had both names.
        asked = getattr(step, "ray_remote_args", None) or getattr(step, "_ray_remote_args", {})
        share = asked.get("num_gpus") or 0
        left -= share if share < left else 0
    return max(round(0.51 * left, 4), 0.0001)


def spread(
    dataset: Any,
    actor: type,
    arguments: tuple[Any, ...],
    batch_size: int = BATCH_ROWS,
    actors: int | None = None,
    num_cpus: int | None = None,
    num_gpus: float | None = None,
) -> Any:
    """Maps Arrow tables through actors. Ray starts a dead one again, and repeats its batches."""
    ray, data = (require(name, "ray", "A cluster") for name in ("ray", "ray.data"))
    for name, count in (("actors", actors), ("num_cpus", num_cpus), ("batch_size", batch_size)):
        if count is not None and (type(count) is not int or count < 1):
            raise InvalidArgumentError(f"{name}: must be a whole number above 0")
    alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    nodes = alive.values()
    gpus = sum(node.get("GPU", 0) for node in nodes)
    places = int(gpus / (num_gpus or 1))
    if num_gpus is None:
        num_gpus = _gpu_share(dataset) if gpus else 0
    # Ray would wait for ever.
    for name, kind, wanted in (("num_cpus", "CPU", num_cpus or 0), ("num_gpus", "GPU", num_gpus)):
        if wanted > max(node.get(kind, 0) for node in nodes):
            raise InvalidArgumentError(f"{name}: no node has {wanted} {kind}s")
    places = places if num_gpus else sum("CPU" in node for node in nodes)
    # A head node is often given no CPUs, to keep work off it.
    spared = ",".join(name for name, node in alive.items() if not {"CPU", "GPU"} & node.keys())
    return dataset.map_batches(
        actor,
        fn_constructor_args=arguments,
        batch_format="pyarrow",
        batch_size=batch_size,
        compute=data.ActorPoolStrategy(size=actors or max(places, 1)),
        # With every CPU reserved, the tasks that read the data could not run.
        num_cpus=num_cpus or 0,
        num_gpus=num_gpus,
        # Ray spreads only the actors that reserve something, and puts the others anywhere.
        memory=1,
        label_selector={"ray.io/node-id": f"!in({spared})"} if spared and places else None,
    )
