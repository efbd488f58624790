"""Where a study stands, read from its run folders: what is done, who won each grid, and what is left."""

from stforecast.errors import InputError
from stforecast.runs.store.folder import SCORES, RunFolder
from stforecast.studies.design import Candidate, Design, Job, Variant


class StudyProgress:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.failures: dict[str, str] = {}  # by the job's label; tried again when the study is next run
        self._runs: dict[str, RunFolder] = {}

    def run(self, job: Job) -> RunFolder | None:
        """The job's run, if it is finished and can be read."""
        if job.label not in self._runs and job.label not in self.failures and (job.folder / SCORES).exists():
            try:
                run = RunFolder.open(job.folder)
                _ = run.scores, run.training, run.config
                self._runs[job.label] = run
            except InputError as error:
                self.failures[job.label] = str(error)
        return self._runs.get(job.label)

    def is_open(self, job: Job) -> bool:
        return self.run(job) is None and job.label not in self.failures

    def validation_mae(self, candidate: Candidate) -> float | None:
        """The mean over the grid's seeds. None unless all finished, to keep the contest even."""
        runs = [self.run(candidate.job(seed)) for seed in self.design.grid_seeds]
        errors = [run.scores.targets[0].validation_mae for run in runs if run]
        known = [error for error in errors if error is not None]
        return sum(known) / len(known) if len(known) == len(runs) else None

    def winner(self, variant: Variant) -> Candidate | None:
        """None while the grid is being tuned, or if every candidate failed. Test scores play no part."""
        if len(variant.candidates) == 1:
            return variant.candidates[0]
        if any(map(self.is_open, self._tuning(variant))):
            return None
        errors = [(self.validation_mae(each), place) for place, each in enumerate(variant.candidates)]
        finished = [(error, place) for error, place in errors if error is not None]
        return variant.candidates[min(finished)[1]] if finished else None

    def finished_runs(self, variant: Variant) -> dict[int, RunFolder]:
        """By seed; for a grid, those of its winner."""
        winner = self.winner(variant)
        runs = {seed: self.run(winner.job(seed)) for seed in self.design.seeds} if winner else {}
        return {seed: run for seed, run in runs.items() if run}

    def open_jobs(self) -> list[Job]:
        """Grids first, then seed by seed, so that a study stopped midway has whole pairs."""
        jobs = [job for variant in self.design.variants for job in self._tuning(variant)]
        winners = [winner for variant in self.design.variants if (winner := self.winner(variant))]
        jobs += [winner.job(seed) for seed in self.design.seeds for winner in winners]
        return [job for job in jobs if self.is_open(job)]

    def runs_left(self) -> int:
        undecided = sum(any(map(self.is_open, self._tuning(variant))) for variant in self.design.variants)
        return len(self.open_jobs()) + undecided * len({*self.design.seeds} - {*self.design.grid_seeds})

    def _tuning(self, variant: Variant) -> list[Job]:
        if len(variant.candidates) == 1:
            return []
        return [candidate.job(seed) for seed in self.design.grid_seeds for candidate in variant.candidates]
