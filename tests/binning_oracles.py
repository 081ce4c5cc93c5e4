"""What the tests of the data layer check a Dataset against."""

import numpy as np

from gpuboost_kernels.portable.layout import row_bytes


def codes_of(dataset):
    """The (rows, features) codes on the host, once both copies and the padding are seen to agree."""
    rows, columns = map(dataset.backend.to_host, dataset.bins)
    features = dataset.schema.n_features
    assert rows.shape == (len(dataset), row_bytes(features)) and not rows[:, features:].any()
    np.testing.assert_array_equal(rows[:, :features], columns.T)
    assert (dataset.schema.widths > columns.T).all()
    return columns.T


def searched(values, schema):
    columns = zip(np.asarray(values, np.float64).T, schema.edges, strict=True)
    return np.transpose([np.where(np.isnan(x), 0, 1 + np.searchsorted(edges, x)) for x, edges in columns])


def predicted_codes(schema, X, backend):
    with backend.active():
        rows = [backend.to_host(block.rows) for _, block in schema.blocks(X, backend)]
    return np.concatenate(rows)[:, : schema.n_features]


def assert_same(dataset, expected):
    assert dataset.schema == expected.schema
    bits = (np.concatenate(each.schema.edges).tobytes() for each in (dataset, expected))
    assert len(set(bits)) == 1
    np.testing.assert_array_equal(codes_of(dataset), codes_of(expected))
