"""A buffer on disk. Each step is written once, so a checkpoint takes no longer as the replay grows.

Full segments are files in `replay/`. A checkpoint lists those that it needs, and holds the steps since the last.
"""

from pathlib import Path

from policygrad.algorithms.buffers.replay import Replay
from policygrad.errors import log
from policygrad.inference.policy import Saved, named_under
from policygrad.runs.files import Damaged, delete_if_possible, read_tensors, write_tensors

SEGMENT_BYTES = 2 * 2**20


class ReplayStore:
    def __init__(self, run: Path, buffer: Replay) -> None:
        self._folder, self._buffer = run / "replay", buffer
        self._steps = 0
        self._segments: list[range] = []
        self._earlier_segments: list[range] = []
        """Those of the checkpoint before, which stands in if the latest is damaged."""

    def save(self, steps: int) -> Saved:
        """Write the new segments, and give the buffer's part of the checkpoint."""
        oldest = self._buffer.held.start
        if not oldest < steps <= self._buffer.held.stop:
            return {}, {}
        segments = [segment for segment in self._segments if segment.stop > oldest]
        start, length = segments[-1].stop if segments else oldest, max(1, SEGMENT_BYTES // self._buffer.step_bytes)
        while start + length <= steps:
            segments.append(range(start, start + length))
            write_tensors(self._file(segments[-1]), self._buffer.to_tensors(segments[-1]), {}, durable=True)
            start += length
        if steps != self._steps:
            self._earlier_segments = self._segments
        self._steps, self._segments = steps, segments
        self._remove_unused()
        tail = {f"buffer/{name}": array for name, array in self._buffer.to_tensors(range(start, steps)).items()}
        return tail, {"replay": [[segment.start, segment.stop] for segment in segments]}

    def restore(self, saved: Saved) -> None:
        """A run can learn on without old experience, so a lost segment costs only the steps up to its end."""
        tensors, header = saved
        lost = None
        for segment in (range(*bounds) for bounds in header.get("replay", ())):
            try:
                self._buffer.restore(read_tensors(self._file(segment))[0], segment.stop)
                self._segments.append(segment)
            except Damaged as damage:
                lost, self._segments = f"{damage}. The replay goes on without the steps before {segment.stop:,}.", []
        if lost:
            log.warning(lost)
        self._steps = header["steps"]
        self._buffer.restore(named_under("buffer/", tensors), self._steps)

    def _remove_unused(self) -> None:
        used = set(map(self._file, self._segments + self._earlier_segments))
        for file in set(self._folder.glob("*.safetensors")) - used:
            delete_if_possible(file)

    def _file(self, segment: range) -> Path:
        return self._folder / f"{segment.start:013d}-{segment.stop:013d}.safetensors"
