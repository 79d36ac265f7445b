"""The model in plain n × n matrices, with a column for each sample, as the paper writes it.

It shares no code with the package. It takes the same steps in the same order, which has one
unusual feature: between two of its own updates, D_k follows U and the labels by the formula that
last gave it. So D_k is kept as that formula, a matrix to multiply the stack [Z0; U; Rᵀ; given; 1].
"""

import numpy as np
from scipy.linalg import solve_sylvester, sqrtm
from scipy.spatial.distance import cdist

GRADIENT_STEPS = 3
ROUNDS = 3
HELD_SWEEPS = 2


def affinity(points, n_neighbors, width):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    weights = np.zeros_like(distances)
    for row, found in enumerate(np.argsort(distances, axis=1)[:, :n_neighbors]):
        weights[row, found] = np.exp(-(distances[row, found] ** 2) / (2 * width**2))
    return np.maximum(weights, weights.T)


def laplacian(affinities):
    return sum(np.diag(weights.sum(axis=1)) - weights for weights in affinities)


def self_representation(features):
    """V diag(w) Vᵀ for features = √n·V diag(w)."""
    vectors, values, _ = np.linalg.svd(features / np.sqrt(len(features)), full_matrices=False)
    return vectors * values @ vectors.T


def projector(features):
    return features @ np.linalg.pinv(features)


def hsic(first, second):
    centring = np.eye(len(first)) - 1 / len(first)
    return np.trace(first.T @ first @ centring @ second.T @ second @ centring)


def conjugate_gradients(u, load, left, right):
    """A few steps toward left·U + U·right = load, preconditioned by the diagonal of `right`."""
    residual, direction, last = load - left @ u - u @ right, 0, np.inf
    values, vectors = np.linalg.eigh(left)
    for _ in range(GRADIENT_STEPS):
        scaled = vectors @ (vectors.T @ residual / (values[:, None] + right.diagonal()))
        size = np.sum(residual * scaled)
        direction = scaled + size / last * direction
        image = left @ direction + direction @ right
        length = size / np.sum(direction * image)
        u, residual, last = u + length * direction, residual - length * image, size
    return u


class Dense:
    """MVMC, or MVMCC if `views` (n × features), their `targets` and `feature_labels` are given."""

    def __init__(self, z0, graph, tiles, labels, penalties, given=None, **co):
        self.n, self.h = labels.shape
        self.z0, self.graph, self.tiles, self.p = z0, graph, tiles, penalties
        self.labels, self.counts = labels.copy(), labels.max(axis=0) + 1
        self.given = np.empty((self.n, 0)) if given is None else given
        self.views = co.get("views", [np.eye(self.n)] * self.h)
        self.targets = co.get("targets", [z0] * self.h)
        self.feature_labels = co.get("feature_labels")
        self.levels = co.get("levels")
        self.subspaces = co.get("subspaces", [np.eye(self.n)] * self.h)
        self.metrics = [view @ view.T for view in self.views]
        self.u, self.sweeps = np.zeros((self.n, self.n)), 0

        sizes = [self.n, self.n, *self.counts, self.given.shape[1], 1]
        picks = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
        self.of_z0, self.of_u, *self.of_r, self.of_given, self.of_one = picks
        self.of_target = [each @ np.linalg.pinv(z0, 1e-10) @ self.of_z0 for each in self.targets]
        means = [self.cluster_means(self.targets[k], k) for k in range(self.h)]
        self.formulas = [each @ pick for each, pick in zip(means, self.of_r, strict=True)]
        self.bases = [self.fit_basis(k, each) for k, each in enumerate(means)]
        self.pushes = []

    def indicator(self, k):
        return np.eye(self.counts[k])[self.labels[:, k]]

    def stack(self):
        indicators = [self.indicator(k).T for k in range(self.h)]
        return np.vstack([self.z0, self.u, *indicators, self.given.T, np.ones((1, self.n))])

    def d(self, k):
        return self.formulas[k] @ self.stack()

    def cluster_means(self, matrix, k):
        return matrix @ self.indicator(k) / self.indicator(k).sum(axis=0)

    def fit_basis(self, k, means):
        """B_k, or Q_v S_v after one k-means step on the features."""
        profiles = self.views[k].T @ means
        if self.feature_labels is None:
            return self.subspaces[k] @ profiles

        weights = np.sqrt(self.indicator(k).sum(axis=0))
        items = np.column_stack([profiles * weights, self.levels[k]])
        self.feature_labels[k] = cdist(items, self.feature_means(items, k)).argmin(axis=1)
        return self.feature_means(profiles, k)[self.feature_labels[k]]

    def feature_means(self, values, k):
        members = np.eye(self.feature_labels[k].max() + 1)[self.feature_labels[k]]
        return np.linalg.pinv(members) @ values

    def given_formula(self):
        centred = self.given - self.given.mean(axis=0)
        return self.z0 @ np.linalg.pinv(centred.T, 1e-8) @ self.of_given

    def best_individuality(self, k):
        """The formulas of the best D_k, and of the push G that the others give it."""
        stack, alpha = self.stack(), self.p.alpha
        others = [self.given_formula(), *self.formulas[:k], *self.formulas[k + 1 :]]
        others = [
            each - (each @ stack).mean(axis=1, keepdims=True) * self.of_one for each in others
        ]
        centred = [each @ stack for each in others]
        left = alpha * np.eye(self.n) + self.metrics[k]
        load = alpha * self.of_target[k] + self.views[k] @ self.bases[k] @ self.of_r[k]
        load -= left @ self.of_u
        kernel = sum(each.T @ each for each in centred)
        best = solve_sylvester(left, self.p.lambda1 * kernel, load @ stack)
        push = self.p.lambda1 * sum(
            best @ value.T @ formula for value, formula in zip(centred, others, strict=True)
        )
        return np.linalg.solve(left, load - push), push

    def sweep(self):
        moves = self.sweeps >= HELD_SWEEPS
        pushes = [self.best_individuality(k)[1] for k in range(self.h) if moves]
        if self.p.commonality:
            self.update_commonality()
        for k, push in enumerate(pushes):
            self.update_labels(k, push)
        for _ in range(ROUNDS):
            for k in range(self.h):
                self.formulas[k], _ = self.best_individuality(k)
                self.bases[k] = self.fit_basis(k, self.cluster_means(self.u + self.d(k), k))
        self.sweeps += 1

    def update_commonality(self):
        p = self.p
        loads = [
            p.alpha * (self.targets[k] - self.d(k))
            + self.views[k] @ self.bases[k] @ self.indicator(k).T
            - self.metrics[k] @ self.d(k)
            for k in range(self.h)
        ]
        left = (p.alpha + p.delta) * np.eye(self.n) + np.mean(self.metrics, axis=0)
        for tile in self.tiles:
            right = p.lambda2 * self.graph[np.ix_(tile, tile)]
            load = np.mean(loads, axis=0)[:, tile]
            self.u[:, tile] = conjugate_gradients(self.u[:, tile], load, left, right)

    def update_labels(self, k, push):
        view = self.views[k]
        aims = view.T @ (self.targets[k] - push @ self.stack() / self.p.alpha)
        metric = np.linalg.inv(np.eye(view.shape[1]) + view.T @ view / self.p.alpha)
        root = sqrtm(metric).real
        self.labels[:, k] = cdist(aims.T @ root, self.bases[k].T @ root).argmin(axis=1)

    def objective(self):
        p, u = self.p, self.u
        ds = [self.given_formula() @ self.stack(), *map(self.d, range(self.h))]
        total = p.lambda1 * sum(hsic(a, b) for k, a in enumerate(ds) for b in ds[:k])
        total += self.h * np.trace(u @ (p.lambda2 * self.graph + p.delta * np.eye(self.n)) @ u.T)
        for k, d in enumerate(ds[1:]):
            total += p.alpha * np.sum((self.targets[k] - u - d) ** 2)
            total += np.sum((self.views[k].T @ (u + d) - self.bases[k] @ self.indicator(k).T) ** 2)
            if self.levels is not None:
                fitted = self.feature_means(self.levels[k], k)[self.feature_labels[k]]
                total += np.sum((self.levels[k] - fitted) ** 2)
        return total


def multiplicative(memberships, data, basis):
    """Ding, Li and Jordan's rule for data ≈ basis·membershipsᵀ."""
    overlap, gram = data.T @ basis, basis.T @ basis
    up = (abs(overlap) + overlap) + memberships @ (abs(gram) - gram)
    down = (abs(overlap) - overlap) + memberships @ (abs(gram) + gram)
    return memberships * np.sqrt(up / np.maximum(down, 1e-300))


def printed_factorisation(data, memberships, n_steps, feature_memberships=None):
    """data ≈ B Rᵀ or Q S Rᵀ. Returns R, Q and the squared error after each step."""
    errors, r, q = [], memberships, feature_memberships
    for step in range(n_steps + 1):
        basis = data @ np.linalg.pinv(r.T)
        if q is not None:
            blocks = np.linalg.pinv(q) @ basis
            q = multiplicative(q, data.T, r @ blocks.T)
            basis = q @ blocks
        errors.append(np.sum((data - basis @ r.T) ** 2))
        if step < n_steps:
            r = multiplicative(r, data, basis)
    return r, q, errors[1:]


def printed_commonality(z0, graph, h, lambda1, lambda2, n_sweeps):
    """U of Eq. 6 with D_k = Z0 − U, and the last two terms of J after each sweep."""
    n = len(z0)
    weight, centring = lambda1 * h * (h - 1) / (n - 1) ** 2, np.eye(n) - 1 / n
    u, values = np.zeros((n, n)), []
    for _ in range(n_sweeps):
        left = 2 * weight * (z0 - u) @ centring @ (z0 - u).T
        u = conjugate_gradients(u, left @ z0 @ centring, left, lambda2 * graph)
        values.append(weight * hsic(z0 - u, z0 - u) + lambda2 * np.trace(u @ graph @ u.T))
    return u, values
