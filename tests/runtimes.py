"""Exports a model, and runs it in XGBoost or in ONNX Runtime."""

import numpy as np
import pandas as pd
import pytest
import xgboost

NUMPY_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
UNSEEN = "never seen"


class XGBoost:
    def __init__(self, folder):
        self.path = folder / "model.json"

    def load(self, model):
        model.to_xgboost(self.path)
        return xgboost.Booster({"nthread": 1}, model_file=self.path)

    def raw(self, model, x, base_margin=None):
        booster = self.load(model)
        return booster.inplace_predict(as_categories(x), predict_type="margin", base_margin=base_margin)

    def linked(self, model, x, base_margin=None):
        linked = self.load(model).inplace_predict(as_categories(x), base_margin=base_margin)
        is_binary = hasattr(model, "classes_") and linked.ndim == 1
        return np.column_stack([1 - linked, linked]) if is_binary else linked


class Onnx:
    def __init__(self, folder):
        self.onnx, self.runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        self.path = folder / "model.onnx"

    def load(self, model, **options):
        model.to_onnx(self.path, **options)
        self.onnx.checker.check_model(self.path, full_check=True)
        settings = self.runtime.SessionOptions()
        settings.intra_op_num_threads = 1
        return self.runtime.InferenceSession(self.path, settings)

    def run(self, model, x, base_margin=None, **options):
        session = self.load(model, **options)
        columns = dict(x.items()) if isinstance(x, pd.DataFrame) else {"X": x}
        columns.setdefault("base_margin", base_margin)
        feed = {each.name: as_tensor(columns[each.name], each.type) for each in session.get_inputs()}
        return dict(zip([each.name for each in session.get_outputs()], session.run(None, feed), strict=True))

    def raw(self, model, x, base_margin=None):
        return self.run(model, x, base_margin)["raw"]

    def linked(self, model, x, base_margin=None):
        return self.run(model, x, base_margin)[
            "probabilities" if hasattr(model, "classes_") else "prediction"
        ]


def as_categories(x):
    if not isinstance(x, pd.DataFrame):
        return x
    return x.astype({name: "category" for name in x if not pd.api.types.is_float_dtype(x[name])})


def as_tensor(values, kind):
    if kind in NUMPY_TYPES:
        return np.asarray(values, NUMPY_TYPES[kind])
    return np.array([UNSEEN if pd.isna(value) else str(value) for value in values], object)
