"""Weighted graphs, through NetworkX."""

import networkx as nx

from programs.published import near

EDGES = (0, 1), (1, 2), (0, 2), (2, 3), (1, 3)
WEIGHTS = 1.0, 2.2, 4.1, 1.3, 5.4


def graph(weights):
    made = nx.Graph()
    for (u, v), weight in zip(EDGES, weights):
        made.add_edge(u, v, weight=weight)
    return made


@near(*WEIGHTS)
def networkx_size(weights):
    return graph(weights**2).size(weight="weight")


@near(*WEIGHTS)
def networkx_shortest_path(weights):
    return nx.dijkstra_path_length(graph(weights), 0, 3)


@near(*WEIGHTS)
def networkx_modularity(weights):
    return nx.community.modularity(graph(weights), [{0, 1}, {2, 3}])


@near(*WEIGHTS)
def networkx_adjacency(weights):
    return (nx.to_numpy_array(graph(weights)) ** 2).sum()


@near(*WEIGHTS)
def networkx_clustering(weights):
    return nx.clustering(graph(weights), 1, weight="weight")
