// Images of bytes.
#ifdef DEVICE_CODE
KERNEL rgb_to_grey(GLOBAL unsigned char* grey, GLOBAL const unsigned char* rgb, int w, int h) {
    int x = BX * DX + TX, y = BY * DY + TY;
    if (x < w && y < h) {
        int i = y * w + x;
        grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
    }
}

DEVICE int pixel_at(GLOBAL const unsigned char* image, int x, int y, int w, int h) {
    return image[min(max(y, 0), h - 1) * w + min(max(x, 0), w - 1)];
}

KERNEL sobel(GLOBAL unsigned char* out, GLOBAL const unsigned char* in, int w, int h) {
    int x = BX * DX + TX, y = BY * DY + TY, across = 0, down = 0;
    if (x >= w || y >= h) return;
    for (int k = -1; k <= 1; k++) {
        int weight = k == 0 ? 2 : 1;
        across += weight * (pixel_at(in, x + 1, y + k, w, h) - pixel_at(in, x - 1, y + k, w, h));
        down += weight * (pixel_at(in, x + k, y + 1, w, h) - pixel_at(in, x + k, y - 1, w, h));
    }
    out[y * w + x] = min((int)(abs(across) + abs(down)) / 2, 255);
}
#endif

#ifdef HOST_CODE
CASE(rgb_to_grey) {
    int w = large ? 7680 : 1920, h = large ? 4320 : 1080;
    return {{blocks(w, 16), blocks(h, 16)}, {16, 16}, Pixels(w * h), {uniform<unsigned char>(3 * w * h, 0, 256), w, h}};
}
CASE(sobel) {
    int w = large ? 7680 : 1280, h = large ? 4320 : 720;
    return {{blocks(w, 8), blocks(h, 8)}, {8, 8}, Pixels(w * h), {uniform<unsigned char>(w * h, 0, 256), w, h}};
}
#endif
