// Kernels that read their neighbours on a grid.
#ifdef DEVICE_CODE
// A step of heat flow on a chip, from a tile with a halo.
KERNEL heat_tile(GLOBAL float* out, GLOBAL const float* heat, GLOBAL const float* power, int w, int h, float rate) {
    SHARED float tile[18][18];
    int x = BX * 16 + TX, y = BY * 16 + TY, cx = min(x, w - 1), cy = min(y, h - 1), tx = TX + 1, ty = TY + 1;
    tile[ty][tx] = heat[cy * w + cx];
    if (TX == 0) tile[ty][0] = heat[cy * w + max(x - 1, 0)];
    if (TX == 15) tile[ty][17] = heat[cy * w + min(x + 1, w - 1)];
    if (TY == 0) tile[0][tx] = heat[max(y - 1, 0) * w + cx];
    if (TY == 15) tile[17][tx] = heat[min(y + 1, h - 1) * w + cx];
    SYNC();
    if (x < w && y < h) {
        float here = tile[ty][tx], across = tile[ty][tx - 1] + tile[ty][tx + 1] - 2 * here;
        float down = tile[ty - 1][tx] + tile[ty + 1][tx] - 2 * here;
        out[y * w + x] = here + rate * (power[y * w + x] + 0.3f * across + 0.2f * down + 0.01f * (80 - here));
    }
}

// Seven points, with clamped edges. A thread walks up its column.
KERNEL diffusion_3d(GLOBAL float* out, GLOBAL const float* in, int nx, int ny, int nz, float centre, float side) {
    int x = BX * DX + TX, y = BY * DY + TY, plane = nx * ny;
    if (x >= nx || y >= ny) return;
    int c = y * nx + x;
    int west = x == 0 ? c : c - 1, east = x == nx - 1 ? c : c + 1, north = y == 0 ? c : c - nx, south = y == ny - 1 ? c : c + nx;
    float below = in[c], here = below;
    for (int z = 0; z < nz; z++) {
        float above = z == nz - 1 ? here : in[c + plane];
        out[c] = centre * here + side * (in[west] + in[east] + in[north] + in[south] + below + above);
        below = here, here = above;
        c += plane, west += plane, east += plane, north += plane, south += plane;
    }
}
#endif

#ifdef HOST_CODE
CASE(heat_tile) {
    int w = large ? 5000 : 1500, h = large ? 4000 : 1000;
    return {{blocks(w, 16), blocks(h, 16)}, {16, 16}, Floats(w * h), {uniform(w * h, 60, 90), uniform(w * h), w, h, 0.5f}};
}
CASE(diffusion_3d) {
    int side = large ? 1000 : 360, depth = large ? 32 : 16, n = side * side * depth;
    return {{blocks(side, 64), blocks(side, 4)}, {64, 4}, Floats(n), {uniform(n), side, side, depth, 0.4f, 0.1f}};
}
#endif
