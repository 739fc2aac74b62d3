"""Registration of a whole folder, or of a table of pairs."""

from dataclasses import asdict, replace
from typing import Any

from deepregister.batch.outcomes import NO_MATCH, REGISTERED, BatchResult
from deepregister.errors import InputError
from deepregister.files.presets import with_values
from deepregister.settings import RegistrationSettings

from .background import BackgroundLogic, Notes, PathLike, absolute, withModelPath
from .cases import putScan, sourceOf, startAfresh
from .dependencies import requireReady
from .i18n import _
from .jobs import Job, sharedWorker
from .messages import Scan
from .nodes import Node
from .nodes.segments import readMask, readSegments
from .nodes.volumes import readVolume
from .views import putComparison


class BatchLogic(BackgroundLogic):
    """
    >>> BatchLogic(slicer.mrmlScene).register("scans", "results", fixed=template).message
    """

    kind = "Batch"

    def register(self, *arguments: Any, **options: Any) -> BatchResult:
        """`start`, and wait for the result."""
        return self.start(*arguments, **options).wait()

    def start(
        self,
        data: PathLike,
        output: PathLike,
        settings: RegistrationSettings | None = None,
        *,
        fixed: Node | None = None,
        fixedLabels: Node | None = None,
        fixedMask: Node | None = None,
        **options: Any,
    ) -> Job[BatchResult]:
        """`data` is a table of pairs or, with `fixed`, a folder or a table of moving scans.

        Only what `output` lacks, or what has changed, is registered.
        """
        if model := options.get("model"):
            options["model"] = str(model)
        settings = with_values(settings or RegistrationSettings(), options)
        labels = fixedLabels and readSegments(fixedLabels, scan=fixed)
        arguments = {
            "data": absolute(data),
            "output": absolute(output),
            "settings": withModelPath(settings),
            "fixed": fixed and Scan(fixed.GetName(), readVolume(fixed), labels=labels),
            "mask": fixedMask and readMask(fixedMask, scan=fixed),
            "source": fixed and sourceOf(fixed),
        }
        return self._startLong("batch.register", arguments, self._keep)

    def lastRun(self) -> Notes | None:
        """Its summary holds the `report`, and the `cases`, worst first."""
        return self._find()

    def startOpening(self, case: dict[str, Any]) -> Job[tuple[Node, Node, Node]]:
        """Begin to load a case of `lastRun`: the fixed scan, the registered one, their overlay."""

        def finish(scans: tuple[Scan, Scan]) -> tuple[Node, Node, Node]:
            record = startAfresh(self._record("Case"))
            name = _("{name} registered").format(name=case["name"])
            fixed = putScan(record, "fixed", scans[0], case["fixed"])
            warped = putScan(record, "warped", replace(scans[1], name=name))
            return fixed, warped, putComparison(record, "overlay", fixed, warped)

        if case["status"] not in (REGISTERED, NO_MATCH):
            raise InputError(case["message"] or _("This case has not been run."))
        requireReady()
        arguments = {"fixed": case["fixed"], "folder": case["folder"]}
        return Job(sharedWorker(), "batch.read", arguments, finish)

    def _keep(self, batch: BatchResult) -> BatchResult:
        cases = [asdict(case) for case in batch.worst_first]
        self._record().summary = {"report": batch.report, "cases": cases}
        return batch
