"""Sparse Bayesian learning as published, with no support search: two rivals for the benchmarks.

Both take an array, real or complex, learn the noise variance unless given, and return the posterior mean.
"""

import numpy as np


def sbl(A, y, max_iter=1000, tol=1e-6, noise_var=None):
    """Tipping's iteration, which re-estimates every coefficient's prior variance g at once."""
    m, n = A.shape
    power = np.mean(abs(y) ** 2)
    x, kept = np.zeros(n, np.result_type(A, y)), np.flatnonzero(np.any(A, axis=0))
    g, noise = m * power / n / np.sum(abs(A[:, kept]) ** 2, axis=0), noise_var or power / 100
    for _ in range(max_iter):
        B = A[:, kept]
        inverse = np.linalg.inv(noise * np.eye(m) + (B * g) @ B.conj().T)
        s, share = inverse @ y, g * np.sum(B.conj() * (inverse @ B), axis=0).real
        previous, x = x, np.zeros_like(x)
        x[kept] = g * (B.conj().T @ s)
        if np.linalg.norm(x - previous) <= tol * np.linalg.norm(x):
            break
        noise = noise_var or max(noise * np.vdot(s, s).real / np.trace(inverse).real, 1e-10 * power)
        kept, share = kept[share > 1e-6], share[share > 1e-6]
        g = abs(x[kept]) ** 2 / share
    return x


def bcs(A, y, max_iter=2000, tol=1e-4, noise_var=None):
    """Tipping and Faul's sequential form ("BCS"): add, remove or re-estimate one column a step."""
    m, n = A.shape
    gram, b, power = A.conj().T @ A, A.conj().T @ y, np.mean(abs(y) ** 2)
    g, noise = np.zeros(n), noise_var or power / 100
    for step in range(max_iter):
        kept = np.flatnonzero(g)
        rows = gram[kept]
        covariance = np.linalg.inv(rows[:, kept] / noise + np.diag(1 / g[kept]))
        mean, var = covariance @ b[kept] / noise, covariance.diagonal().real
        # Each column's sparsity s and quality q, with its own part of the model left out.
        s = (gram.diagonal().real - np.sum(rows.conj() * (covariance @ rows), axis=0).real / noise) / noise
        q = abs(b - mean @ rows.conj()) ** 2 / noise**2
        s[kept], q[kept] = 1 / var - 1 / g[kept], abs(mean / var) ** 2
        best = np.divide(q - s, s**2, out=np.zeros(n), where=(q > s) & (s > 0))
        gain = q * best / (1 + best * s) - np.log1p(best * s) - q * g / (1 + g * s) + np.log1p(g * s)
        before = noise
        if step >= 5:  # with fewer columns, the residual is still signal
            free = max(m - np.sum(1 - var / g[kept]), 1)
            noise = noise_var or max(np.linalg.norm(y - A[:, kept] @ mean) ** 2 / free, 1e-10 * power)
            if gain.max() < tol and abs(noise - before) < tol * noise:
                break
        g[gain.argmax()] = best[gain.argmax()]
    x = np.zeros(n, mean.dtype)
    x[kept] = mean
    return x
