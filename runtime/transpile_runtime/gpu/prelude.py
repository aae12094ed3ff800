"""The C++ that every kernel starts with."""

BLOCK = 256  # threads
PARTIALS = 1 << 15  # the most results of blocks that one reduction saves for its second launch

# NumPy's meaning of the functions that C lacks or defines otherwise.
ARITHMETIC = """
#define HELPER template <class A, class B> __device__ inline auto
#define inf __longlong_as_double(0x7ff0000000000000LL)
#define not_a_number __longlong_as_double(0x7ff8000000000000LL)
HELPER maximum(A a, B b) -> decltype(a + b) { return a > b || a != a ? a : b; }
HELPER minimum(A a, B b) -> decltype(a + b) { return a < b || a != a ? a : b; }
HELPER times(A a, B b) -> decltype(a + b) { return a == 0 || b == 0 ? 0 : a * b; }
HELPER over(A a, B b) -> decltype(a + b) { return a == 0 ? 0 : a / b; }
HELPER int_floor_divide(A a, B b) -> long long { return a / b - (a % b && (a < 0) != (b < 0)); }
HELPER int_remainder(A a, B b) -> long long { return a - int_floor_divide(a, b) * b; }
HELPER wrapped(A k, B n) -> long long { return k >= 0 && k < n ? k : int_remainder(k, n); }
HELPER int_power(A a, B b) -> long long {
    unsigned long long result = 1, base = a;
    for (; b; b >>= 1, base *= base) if (b & 1) result *= base;
    return result;
}
HELPER float_remainder(A a, B b) -> A {
    A rest = fmod(a, b);
    return rest == 0 ? copysign(A(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
HELPER float_floor_divide(A a, B b) -> A {
    if (b == 0) return a / b;
    A rest = fmod(a, b);
    A whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(A(0), a / b) : floor(whole) + (whole - floor(whole) > 0.5);
}
__device__ inline void add_to(double* place, double x) { atomicAdd(place, x); }
__device__ inline void add_to(float* place, float x) { atomicAdd(place, x); }
__device__ inline void add_to(long long* place, long long x) {
    atomicAdd((unsigned long long*)place, (unsigned long long)x);
}
"""

# The `lanes` threads of a block that share an output are `gap` apart. The blocks along y share it
# too, and save their results. A second launch, in which `saved` says how many, combines those.
TREE = """
#define FOLD(Name, result) \\
    struct Name { template <class T> __device__ T operator()(T a, T b) const { return result; } };
FOLD(Add, a + b) FOLD(Maximum, maximum(a, b)) FOLD(Minimum, minimum(a, b))
FOLD(Or, a | b) FOLD(And, a & b)
extern __shared__ long long shared_memory[];
struct Tree {
    long long output, first, step, *partials;
    int lanes, gap, lane, saved;
    bool has_output, finishes;
    __device__ Tree(long long outputs, int lanes, int gap, int saved, long long* partials)
        : partials(partials), lanes(lanes), gap(gap), saved(saved) {
        lane = threadIdx.x / gap % lanes;
        output = (long long)blockIdx.x * (BLOCK / lanes);
        output += threadIdx.x / (gap * lanes) * gap + threadIdx.x % gap;
        has_output = output < outputs;
        first = has_output && !saved ? blockIdx.y * lanes + lane : 0x7fffffffffffffffLL;
        step = gridDim.y * lanes;
        finishes = has_output && lane == 0 && gridDim.y == 1;
    }
    // Every thread of a block must call this. T has 64 bits.
    template <class T, class Fold> __device__ T combined(T x, Fold fold, int total) const {
        T* results = (T*)partials + total * PARTIALS;
        T* mine = (T*)shared_memory + threadIdx.x;
        for (int piece = lane; has_output && piece < saved; piece += lanes)
            x = fold(x, results[output * saved + piece]);
        *mine = x;
        __syncthreads();
        for (int half = lanes / 2; half; half /= 2) {
            if (lane < half) *mine = x = fold(x, mine[half * gap]);
            __syncthreads();
        }
        if (has_output && lane == 0 && gridDim.y > 1) results[output * gridDim.y + blockIdx.y] = x;
        return x;
    }
};
"""

# For one thread. The factorisations do what those in `transpile_runtime.native.linalg` do.
MATRICES = """
template <class T> struct Matrix {
    T* start;
    long long rows, cols, down, across;
    __device__ T& operator()(int i, int j) const { return start[i * down + j * across]; }
};
template <class T> __device__ inline Matrix<T> matrix(
    T* start, long long rows, long long cols, long long down, long long across
) { return {start, rows, cols, down, across}; }
template <class T> __device__ inline void exchange(T* a, T* b, long long count) {
    for (long long k = 0; k < count; k++) { T kept = a[k]; a[k] = b[k]; b[k] = kept; }
}
template <class A, class B, class T> __device__ void matmul(A a, B b, Matrix<T> product) {
    for (int i = 0; i < a.rows; i++) for (int j = 0; j < b.cols; j++) {
        T total = 0;
        for (int k = 0; k < a.cols; k++) total += a(i, k) * b(k, j);
        product(i, j) = total;
    }
}
template <class T> __device__ void eliminate(Matrix<T> a, Matrix<T> b, T* det) {
    det[0] = 1, det[1] = 0;
    for (int k = 0; k < a.rows; k++) {
        int best = k;
        for (int i = k + 1; i < a.rows; i++) if (fabs(a(i, k)) > fabs(a(best, k))) best = i;
        T pivot = a(best, k), share = best == k ? pivot : -pivot;
        if (pivot == 0) { det[0] *= 0, det[1] = 0; return; }
        if (!(fabs(pivot) > 1e-20 && fabs(pivot) < 1e20))
            det[1] += log(fabs(pivot)), share = copysign(T(1), share);
        det[0] *= share;
        if (best != k) {
            exchange(&a(k, 0), &a(best, 0), a.cols);
            exchange(&b(k, 0), &b(best, 0), b.cols);
        }
        for (int i = k + 1; i < a.rows; i++) {
            T factor = a(i, k) / pivot;
            for (int j = k + 1; j < a.cols; j++) a(i, j) -= factor * a(k, j);
            for (int j = 0; j < b.cols; j++) b(i, j) -= factor * b(k, j);
        }
    }
    for (int k = a.rows - 1; k >= 0; k--) for (int j = 0; j < b.cols; j++) {
        T rest = b(k, j);
        for (int i = k + 1; i < a.rows; i++) rest -= a(k, i) * b(i, j);
        b(k, j) = rest / a(k, k);
    }
}
template <class T> __device__ void cholesky(Matrix<T> a, T* least) {
    least[0] = 1, least[1] = 0;
    for (int i = 0; i < a.rows; i++) for (int j = 0; j <= i; j++) {
        T rest = a(i, j);
        for (int k = 0; k < j; k++) rest -= a(i, k) * a(j, k);
        if (j < i) a(i, j) = rest / a(j, j), a(j, i) = 0;
        else a(i, i) = sqrt(rest), least[0] = minimum(least[0], rest);
    }
}
"""

PRELUDE = f"#define BLOCK {BLOCK}\n#define PARTIALS {PARTIALS}" + ARITHMETIC + TREE + MATRICES
