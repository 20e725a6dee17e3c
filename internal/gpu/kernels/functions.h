// Our own transcendental functions, so that no driver update changes a result.

INLINE float power_of_two(int n) { return bits_to_float(uint(n + 127) << 23); }

// Splits x into n·ln 2 + r, and returns exp(r) − 1 by its Taylor series.
INLINE float reduced_expm1(float x, LOCAL int& n) {
    float whole = rint(x * 1.44269504f);
    n = int(whole);
    float r = fma(whole, 2.12194440e-4f, fma(whole, -0.693359375f, x));
    float p = fma(r, 1.0f / 5040, 1.0f / 720);
    p = fma(r, p, 1.0f / 120);
    p = fma(r, p, 1.0f / 24);
    p = fma(r, p, 1.0f / 6);
    p = fma(r, p, 0.5f);
    return fma(r * r, p, r);
}

INLINE float exponential(float x) {
    if (x < -87.0f) return 0.0f;
    if (!(x <= 88.0f)) return x * 3.0e38f; // Infinity, or the NaN that came in.
    int n;
    float fraction = reduced_expm1(x, n);
    return (fraction + 1.0f) * power_of_two(n);
}

INLINE float sigmoid(float x) { return 1.0f / (1.0f + exponential(-x)); }

INLINE float hyperbolic_tangent(float x) {
    if (x != x) return x;
    int n;
    float fraction = reduced_expm1(2.0f * fmin(fabs(x), 10.0f), n);
    float grown = fma(fraction, power_of_two(n), power_of_two(n) - 1.0f);
    float size = grown / (grown + 2.0f);
    return x < 0.0f ? -size : size;
}

// The standard normal distribution function, by Abramowitz and Stegun 7.1.26.
INLINE float normal_cdf(float x) {
    float z = fabs(x) * 0.707106781f;
    float t = 1.0f / fma(0.3275911f, z, 1.0f);
    float p = fma(t, 1.061405429f, -1.453152027f);
    p = fma(t, p, 1.421413741f);
    p = fma(t, p, -0.284496736f);
    p = fma(t, p, 0.254829592f);
    float tail = 0.5f * t * p * exponential(-z * z);
    return x < 0.0f ? tail : 1.0f - tail;
}
