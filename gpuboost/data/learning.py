"""Learns a table's schema, and bins the table in the same pass."""

import numpy as np

from gpuboost.data.binning import apply_edges, empty_bins, learn_edges, level_edges, search_tables
from gpuboost.data.blocks import encode, wide_level_codes
from gpuboost.data.edges import edge_sample
from gpuboost.data.levels import learn_levels
from gpuboost.data.schema import Schema
from gpuboost.data.shards import Shard
from gpuboost.data.sparse_edges import learn_sparse_edges
from gpuboost.data.sparse_tables import SparseTable, refuse_categories
from gpuboost.data.streams import open_reader
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.portable.routing import MAX_FEATURES
from gpuboost_kernels.steps import Array


def learn_schema(
    table: Table,
    shard: Shard,
    weights: Array | None,
    categorical: set[int],
    max_bin: int,
    backend: Backend,
    workers: Workers,
) -> tuple[Schema, Bins, Array]:
    """The schema, the bins (perhaps without their column-major copy) and the wide level codes."""
    if table.n_features > MAX_FEATURES:
        raise ValueError(f"X has {table.n_features} features, and the limit is {MAX_FEATURES}")
    if isinstance(table, SparseTable):
        refuse_categories(categorical)
        edges = learn_sparse_edges(table.rows(), edge_sample(shard, weights), max_bin, backend, workers)
        schema = Schema(None, max_bin, edges, [None] * table.n_features)
        rows, level_codes = encode(table, schema, backend, workers)
        return schema, Bins.of_rows(rows), level_codes
    typed = {feature for feature, column in table.columns.items() if column.is_categorical}
    features = sorted(categorical | typed)
    levels, identifiers, codes = learn_levels(table, features, shard.peers, workers)
    # Level codes take the place of the column-major copy until they are no longer needed.
    bins = empty_bins(len(table), table.n_features, backend, by_column=not features)
    with open_reader(table, codes, backend, workers) as reader:
        fixed = {feature: level_edges(len(own), max_bin) for feature, own in levels.items()}
        if len(fixed) < table.n_features:
            edges = learn_edges(reader, shard, edge_sample(shard, weights), fixed, max_bin, bins)
        else:  # no column needs a sample
            apply_edges(reader, search_tables(edges := [*fixed.values()], reader.precision), bins)
    edges = [np.empty(0) if feature in levels else own for feature, own in enumerate(edges)]
    schema = Schema(table.names, max_bin, edges, [*map(levels.get, range(table.n_features))], identifiers)
    return schema, bins, wide_level_codes(table, codes, schema, backend)
