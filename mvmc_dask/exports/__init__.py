"""Results in the forms that other programs read."""

from mvmc_dask.exports.labels import export_feature_labels, export_labels, labels_frame
from mvmc_dask.exports.matrices import export_matrix
from mvmc_dask.exports.obs import add_to_obs, export_obs

__all__ = [
    "add_to_obs",
    "export_feature_labels",
    "export_labels",
    "export_matrix",
    "export_obs",
    "labels_frame",
]
