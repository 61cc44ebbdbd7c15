"""What a fit has beyond its classes: groups' shares, schools' upper classes, and transitions between waves."""

from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.core.params import GROUP, MOBILITY, STEP, UPPER_CLASS, WAVE
from bayesmix.data.coding.questions import distinct
from bayesmix.data.frames import Table, as_frame
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.summary import DataSummary
from bayesmix.display import Section
from bayesmix.errors import require_count
from bayesmix.results import rows, scoring, tables
from bayesmix.results.curves import Curves
from bayesmix.results.specification import Extension
from bayesmix.results.uncertainty import PROBABILITY, Uncertainty
from bayesmix.structures.paths import commonest_paths, path_shares

_MOST_GROUPS_COMPARED = 6
# Under covariates, a pattern's share is averaged over at most this many draws and people.
_DRAWS_FOR_PATTERNS, _PEOPLE_FOR_PATTERNS = 400, 5000
_OPTIONS = {GROUP: "groups=", UPPER_CLASS: "nested_in=", WAVE: "LTA", MOBILITY: "stayers=True"}


class Structured(Curves):
    """The part of `Fit` that depends on how its people belong together."""

    data_summary: DataSummary
    extension: Extension | None

    @property
    def has_built_likelihood(self) -> bool:
        # Whether the parameters alone give anyone's likelihood and class, as they do unless PyMC has changed that.
        return not (self.extension and self.extension.involves_people)

    def require_built_likelihood(self, what: str) -> None:
        if not self.has_built_likelihood:
            raise ValueError(
                f"{what} cannot be given for this fit. Your changes in PyMC bear on people's answers or classes, and "
                "the result would be that of the model without them."
            )

    @property
    def labels(self) -> dict[str, str]:
        """The text that tables and figures show for a column: its question in the file, or what `labelled` gave."""
        return dict(self.data_summary.labels)

    @cached_property
    def _texts(self) -> dict[str, str]:
        codebook = self.mixture.codebook
        texts = self.labels | distinct({name: self.labels.get(name, name) for name in map(str, codebook.whole.names)})
        copies = codebook.copies.items()
        return texts | {str(copy): texts[str(name)] + str(copy).removeprefix(str(name)) for copy, (name, _) in copies}

    def label_of(self, name: object) -> str:
        return self._texts.get(str(name), str(name))

    @property
    def placing_labels(self) -> dict[str, str]:
        # The text for the column of groups and that of schools, under the dimension that each brings.
        codebook = self.mixture.codebook
        names = {GROUP: codebook.groups and codebook.groups.name, UPPER_CLASS: codebook.nested_in}
        return {dim: self.label_of(name) for dim, name in names.items() if name is not None}

    def averaged(self, title: str) -> str:
        # The title of shares that are not given by wave.
        return f"{title}, averaged over the waves" if self.has(WAVE) else title

    def has(self, dim: str) -> bool:
        # Whether the latent variables have this dimension.
        return dim in self.mixture.structure.sizes

    def _require(self, dim: str) -> None:
        if not self.has(dim):
            raise AttributeError(f"This model has no such table. It comes with {_OPTIONS[dim]}.")

    def _long(self, name: str, needs: str) -> pd.DataFrame:
        """One of the parameters or their summaries, with a column for each of its dimensions."""
        self._require(needs)
        spread = self._uncertainty
        summary = spread.summary(spread.params[name], PROBABILITY)
        return tables.crossed(summary, *map(self.axis, self.mixture.layout.dims[name]))

    @property
    def has_baselines(self) -> bool:
        # Whether k-means of the items is a fair thing to set beside the classes.
        return len(self.classes) > 1 and not (self.mixture.codebook.waves or self.mixture.curves)

    @property
    def group_shares(self) -> pd.DataFrame:
        """For `groups=`: each class's share of each group. A long table: group, class, estimate, sd, lower, upper.

        Here and in `share_differences` and `composition`, an LTA has a column `wave` before `class`.
        """
        return self._long("group_share", GROUP)

    @property
    def share_differences(self) -> pd.DataFrame:
        """For `groups=`: a class's share of `group` less its share of `against`, with its sign's probability or p."""
        self._require(GROUP)
        spread, parts = self._uncertainty, []
        shares = spread.params["group_share"]
        groups, *others = map(self.axis, self.mixture.layout.dims["group_share"])
        for g in range(len(groups) - 1):
            gaps = shares[:, [g], None] - shares[:, None, g + 1 :]
            summary = spread.summary(gaps, (-1, 1)) | spread.signs(gaps)
            parts.append(tables.crossed(summary, groups[[g]], groups[g + 1 :].rename("against"), *others))
        return pd.concat(parts, ignore_index=True)

    @property
    def upper_classes(self) -> pd.Index:
        """For `nested_in=`: the labels of the schools' classes, largest first."""
        self._require(UPPER_CLASS)
        return self.axis(UPPER_CLASS)

    @property
    def upper_shares(self) -> pd.DataFrame:
        """For `nested_in=`: each upper class's share of the schools."""
        return self._long("upper_share", UPPER_CLASS).set_index(UPPER_CLASS)[tables.SUMMARY_COLUMNS]

    @property
    def composition(self) -> pd.DataFrame:
        """For `nested_in=`: each class's share of the people in each upper class's schools, as a long table."""
        return self._long("composition", UPPER_CLASS)

    def upper_membership(self, data: Table, *, level: float | None = None) -> pd.DataFrame:
        """For `nested_in=`: each school's `upper_class` and its probabilities, like `membership`, and its size `n`.

        Example:
            >>> data = bm.simulate.wellbeing(seed=1)
            >>> fit = bm.LCA(3, data.attrs["items"], nested_in="school").fit(data, "em", seed=1)
            >>> fit.upper_membership(data)["upper_class"].value_counts().tolist()
            [25, 15]
        """
        self.require_built_likelihood("Schools' memberships")
        frame, classes, codebook = as_frame(data), self.upper_classes, self.mixture.codebook
        encoded, ids = rows.to_score(self.mixture, self.data_summary, frame), codebook.schools(frame)
        scored, people = np.full((len(ids), 3, len(classes)), np.nan), np.zeros(len(ids), int)
        if encoded.usable.any():
            placed = encoded.distinct(encoded.usable)[0]
            self.mixture.require_possible(placed)
            people = np.bincount(placed.school[:, 0], minlength=len(ids)) // placed.n_waves
            scored[people > 0] = scoring.score_schools(self.mixture, self.params, placed, self.at_level(level).level)
        table = scoring.membership_table(scored, classes, pd.Index(ids, name=codebook.nested_in))
        return table.rename(columns={"class": "upper_class"}).assign(n=people)

    @property
    def wave_shares(self) -> pd.DataFrame:
        """For `LTA`: each class's share at each wave. A long table: wave, class, estimate, sd, lower, upper."""
        return self._long("wave_share", WAVE)

    def _moves(self, name: str) -> pd.DataFrame:
        self._require(WAVE)
        spread = self._uncertainty
        values, axes = self._by_step(spread.params[name], self.mixture.layout.dims[name])
        return tables.crossed(spread.summary(values, PROBABILITY), *axes)

    @property
    def transitions(self) -> pd.DataFrame:
        """For `LTA`: the probability of each move. A long table: step, from, to, estimate, sd, lower, upper.

        Step 1 leads from the first wave to the second. With groups or upper classes, the table begins with those
        columns. With `stayers=True` these are the movers'. With covariates, they are averages over the people.
        """
        return self._moves("transition")

    @property
    def overall_transitions(self) -> pd.DataFrame:
        """For `LTA`: `transitions` in the whole population, over all groups, upper classes, movers and stayers."""
        return self._moves("overall_transition" if "overall_transition" in self.mixture.layout.dims else "transition")

    @property
    def stayer_shares(self) -> pd.DataFrame:
        """For `stayers=True`: the shares of movers and of stayers. A mover may happen to stay, too."""
        return self._long("mobility_share", MOBILITY).set_index(MOBILITY)[tables.SUMMARY_COLUMNS]

    def common_patterns(self, data: Table | None = None, most: int = 10, *, level: float | None = None) -> pd.DataFrame:
        """For `LTA`: the commonest patterns of classes over the waves, with their number of moves and their share.

        These are the model's shares, so they are free of the errors of assigning people. With covariates they are
        averaged over the people in `data`, which no other model needs.

        Example:
            >>> data = bm.simulate.wellbeing(seed=1)
            >>> waves = [["q1", "q3", "q5", "q7"], ["q1_t2", "q3_t2", "q5_t2", "q7_t2"]]
            >>> fit = bm.LTA(3, waves=waves).fit(data, "em", seed=1)
            >>> fit.common_patterns(most=2)["pattern"].tolist()
            ['1 → 1', '2 → 2']
        """
        self._require(WAVE)
        require_count("most", most)
        structure, spread = self.mixture.structure, self.at_level(level)._uncertainty
        if not structure.logits:
            population = structure.population_of_groups()
        elif data is None:
            raise ValueError("With covariates the patterns are averaged over the people. Pass data=.")
        else:
            sample = Sample.collapse(*rows.as_fitted(self.mixture, self.data_summary, as_frame(data)))
            sample = sample.thinned(_PEOPLE_FOR_PATTERNS * structure.n_waves, np.random.default_rng(0))
            population = structure.population(sample.rows, sample.weights)
            spread = Uncertainty(self.params.spread_out(_DRAWS_FOR_PATTERNS), spread.level) if self.draws else spread
        paths = commonest_paths(structure.layers, self.params.mean(), population, most)
        shares = np.vstack(
            [path_shares(structure.layers, part, population, paths) for part in spread.params.chunks(20)]
        )
        patterns = [" → ".join(map(str, self.classes[path])) for path in paths]
        n_moves = np.count_nonzero(np.diff(paths), axis=1)
        return pd.DataFrame({"pattern": patterns, "moves": n_moves, **spread.summary(shares, PROBABILITY)})

    def structure_tables(self, data: Table | None = None) -> dict[str, tables.Titled]:
        # Those of the tables above that this model has, for reading, under their names.
        found = {}
        if self.has(GROUP):
            name = self.placing_labels[GROUP]
            found["group_shares"] = tables.Titled(f"Class shares by {name}", self.group_shares, "class")
            if len(self.axis(GROUP)) <= _MOST_GROUPS_COMPARED and len(self.classes) > 1:
                title = f"Differences in class shares by {name}"
                found["share_differences"] = tables.Titled(title, self.share_differences, quantity="Difference")
        if self.has(UPPER_CLASS):
            title = f"Upper classes of {self.placing_labels[UPPER_CLASS]}"
            found["upper_shares"] = tables.Titled(title, self.upper_shares, quantity="Share of the units")
            found["composition"] = tables.Titled("Class shares within each upper class", self.composition, "class")
        if self.has(MOBILITY):
            found["stayer_shares"] = tables.Titled("Movers and stayers", self.stayer_shares, quantity="Share")
        if self.has(WAVE):
            found["wave_shares"] = tables.Titled("Class shares by wave", self.wave_shares, "class")
            title, moves = "Transition probabilities", self.transitions
            if self.has(MOBILITY):
                title += " of the movers"
            if STEP not in self.mixture.layout.dims["transition"]:
                title, moves = f"{title} at every step", moves.query("step == 1").drop(columns="step")
            found["transitions"] = tables.Titled(title, moves, "to")
            if len(self.classes) > 1 and (data is not None or not self.mixture.structure.logits):
                title = "The commonest patterns of staying and moving"
                found["common_patterns"] = tables.Titled(title, self.common_patterns(data), quantity="Share")
        return found

    def structure_sections(self) -> list[Section]:
        return [part for titled in self.structure_tables().values() for part in titled.sections()]
