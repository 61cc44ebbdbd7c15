"""Plots of every result, in matplotlib.

Each function takes `ax` and returns its axes, or an array of them where it has several panels. `ax` is None
for a new pyplot figure, as many axes as there are panels, or an empty `Figure`, which is sized to fit.
"""

from bayesmix.plot.alignment import imputations
from bayesmix.plot.along_predictors import curves
from bayesmix.plot.along_traits import traits
from bayesmix.plot.answers import densities, predictive
from bayesmix.plot.auxiliary import effects, outcomes, probabilities
from bayesmix.plot.chains import traces
from bayesmix.plot.classes import profiles, shares
from bayesmix.plot.enumeration import criteria, evidence
from bayesmix.plot.indices import elbow, gap, scan, silhouette
from bayesmix.plot.items import pairs, relevance
from bayesmix.plot.overlap import agreement
from bayesmix.plot.people import coclustering, membership, person, simplex
from bayesmix.plot.planning import power
from bayesmix.plot.scatter import ellipses
from bayesmix.plot.structures import flows, groups, schools
from bayesmix.plot.study import study_choices, study_recovery
from bayesmix.plot.style import class_style

__all__ = [
    "agreement",
    "class_style",
    "coclustering",
    "criteria",
    "curves",
    "densities",
    "effects",
    "elbow",
    "ellipses",
    "evidence",
    "flows",
    "gap",
    "groups",
    "imputations",
    "membership",
    "outcomes",
    "pairs",
    "person",
    "power",
    "predictive",
    "probabilities",
    "profiles",
    "relevance",
    "scan",
    "schools",
    "shares",
    "silhouette",
    "simplex",
    "study_choices",
    "study_recovery",
    "traces",
    "traits",
]
