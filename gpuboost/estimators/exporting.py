"""An estimator's exports."""

from importlib.util import find_spec
from pathlib import Path

from sklearn.utils.validation import check_is_fitted

from gpuboost.estimators.fitted import Fitted
from gpuboost.export.splits import ExportError
from gpuboost.export.xgboost_model import xgboost_json
from gpuboost.paths import FilePath, replacing


class Exporting(Fitted):
    def to_xgboost(self, path: FilePath, *, store_levels: bool = True, sparse: bool | None = None) -> None:
        """Writes the model in XGBoost's JSON format, or raises `ExportError`. See docs/export.md.

        Stored levels let XGBoost match a data frame's categories by value. Treelite takes no file with them.
        A `sparse` file takes a missing value for 0; by default it is one if the training table was sparse.
        """
        check_is_fitted(self)
        if Path(path).suffix == ".ubj":
            raise ValueError(f"the file is JSON, but XGBoost would read {path} as UBJSON: name it *.json")
        if (sparse := self._history.sparse if sparse is None else sparse) is None:
            raise ExportError(
                "the sparse training matrix stored NaN, or a warm start mixed it with a dense table, and "
                "XGBoost takes a cell that is not stored for NaN: pass sparse=False, and give it dense tables"
            )
        _write(path, xgboost_json(self.model_, store_levels, sparse))

    def to_onnx(self, path: FilePath, *, precision: str = "float32") -> None:
        """Writes an ONNX graph from raw columns to predictions, or raises `ExportError`. See docs/export.md.

        `precision` is the type of the numeric inputs: "float32" or "float64".
        """
        check_is_fitted(self)
        if find_spec("onnx") is None:
            raise ImportError("to_onnx needs the onnx package: pip install 'gpuboost[onnx]'")
        from gpuboost.export.onnx_model import onnx_bytes

        _write(path, onnx_bytes(self.model_, getattr(self, "classes_", None), precision))


def _write(path: FilePath, contents: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents)
