"""The rows for the functions of `scipy.special` that are no ufuncs."""

from scipy import special

from support.op_table.rows import between, integers, positive, real, real_row, row

N = integers(4, 4)
row(
    lambda n, z: (special.spherical_jn(n, z + 4), special.spherical_in(n, z + 4, True)),
    N,
    (4,),
    narrow=False,
)
real_row(
    lambda x: (special.spherical_yn(2, x, derivative=True), special.spherical_kn(0, x)),
    positive(4),
    narrow=False,
)
real_row(lambda x: (special.jvp(1, x), special.yvp(0.5, x, 2), special.ivp(2, x, n=3)), positive(4))
real_row(
    lambda v, x: (special.kvp(v, x), special.h1vp(1, x), special.h2vp(2, x, 0)),
    positive(),
    positive(4),
)
real_row(lambda x, n: special.diric(4 * x, n + 1), (4,), N, narrow=False)
real_row(lambda s, q: (special.zeta(s + 1), special.zeta(s + 1, q)), positive(4), positive())
real_row(lambda n, k: special.perm(n + 3, k), positive(4), positive(4))
real_row(lambda m, n, x: special.lpmv(m - 2, n + 2, x), integers(6, 4), N, between(-0.9, 0.9, 4))
if hasattr(special, "sph_harm_y"):
    real_row(lambda m, a, b: special.sph_harm_y(2, m - 3, 3 * a, b), integers(7, 9), (9,), real())


def polynomials(x):
    made = [special.legendre(4), special.chebyt(0), special.chebyu(3), special.chebyc(2, True)]
    made += [special.chebys(2), special.jacobi(3, 0.5, 1), special.gegenbauer(2, 1.5)]
    made += [special.laguerre(2), special.genlaguerre(3, 2), special.hermite(3, monic=True)]
    made += [special.hermitenorm(1), special.sh_legendre(2), special.sh_chebyt(2)]
    made += [special.sh_chebyu(2), special.sh_jacobi(2, 3, 2)]
    return [polynomial(x) for polynomial in made]


real_row(polynomials, (4,), narrow=False)
HIGH = special.legendre(60)
real_row(lambda x: HIGH(x), between(-1, 1, 4), narrow=False)
real_row(lambda x: float(special.legendre(3).deriv()(0.5)) * x, (4,), narrow=False)
