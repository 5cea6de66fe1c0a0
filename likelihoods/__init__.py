"""Likelihoods for Cobaya."""

from mgemu_likelihoods.cluster_counts import ClusterCounts
from mgemu_likelihoods.galaxy_sample import DeltaSigma, Joint, Multipoles, Wp, XiGG
from mgemu_likelihoods.planck import Planck2018

__all__ = ["ClusterCounts", "DeltaSigma", "Joint", "Multipoles", "Planck2018", "Wp", "XiGG"]
