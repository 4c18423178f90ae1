/* Generic forms of what only x86 has instructions for: masked loads and stores, and a min and max
 * that return `b` for NaN. */
TL_INLINE vec vec_load_first(const real *from, int64_t count)
{
    vec loaded = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            loaded[lane] = from[lane];
    return loaded;
}

TL_INLINE void vec_store_first(real *to, vec value, int64_t count)
{
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            to[lane] = value[lane];
}

TL_INLINE vec vec_max(vec a, vec b)
{
    return (vec)(((a > b) & (ivec)a) | (~(a > b) & (ivec)b));
}

TL_INLINE vec vec_min(vec a, vec b)
{
    return (vec)(((a < b) & (ivec)a) | (~(a < b) & (ivec)b));
}
