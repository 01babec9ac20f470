// Ray-traces a spiral of polished spheres, checks the picture against the same code run on the host, and writes a PNG.
//
//     ray_tracer [FILE.png [WIDTH]]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "check.h"
#include "png.h"

#define SHARED_CODE __host__ __device__ inline

struct Vec { float x, y, z; };
SHARED_CODE Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
SHARED_CODE Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
SHARED_CODE Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
SHARED_CODE Vec operator*(Vec a, float k) { return {a.x * k, a.y * k, a.z * k}; }
SHARED_CODE float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
SHARED_CODE Vec unit(Vec a) { return a * (1 / sqrtf(dot(a, a))); }
SHARED_CODE Vec mix(Vec a, Vec b, float k) { return a + (b - a) * k; }

struct Sphere { Vec centre; float radius; Vec colour; float shine; };
constexpr int SPHERES = 28, SAMPLES = 12, BOUNCES = 4;
constexpr float FAR = 1e9f, GOLDEN_ANGLE = 2.39996323f;

struct Hit { float distance; int sphere; };

SHARED_CODE Hit nearest_sphere(const Sphere* spheres, Vec origin, Vec direction) {
    Hit hit = {FAR, -1};
    for (int i = 0; i < SPHERES; i++) {
        Vec to_centre = spheres[i].centre - origin;
        float along = dot(to_centre, direction);
        float inside = along * along - dot(to_centre, to_centre) + spheres[i].radius * spheres[i].radius;
        if (inside <= 0) continue;
        float distance = along - sqrtf(inside);
        if (distance > 0.01f && distance < hit.distance) hit = {distance, i};
    }
    return hit;
}

SHARED_CODE Vec sky(Vec direction, Vec sun) {
    float glow = expf(200 * (dot(direction, sun) - 1));
    return mix({0.16f, 0.33f, 0.75f}, {1.0f, 0.78f, 0.6f}, expf(-4 * fabsf(direction.y))) + Vec{14, 12, 9} * glow;
}

SHARED_CODE Vec trace(const Sphere* spheres, Vec origin, Vec direction, Vec sun) {
    Vec light = {0, 0, 0}, filter = {1, 1, 1};
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        Hit hit = nearest_sphere(spheres, origin, direction);
        if (hit.sphere < 0 && direction.y > -0.001f) break;
        float distance = hit.sphere < 0 ? -origin.y / direction.y : hit.distance;
        origin = origin + direction * distance;

        Vec normal = {0, 1, 0}, colour = {0.75f, 0.72f, 0.68f};
        float shine = 0.04f;
        if (hit.sphere >= 0) {
            Sphere sphere = spheres[hit.sphere];
            normal = unit(origin - sphere.centre), colour = sphere.colour, shine = sphere.shine;
        } else if (int(floorf(origin.x) + floorf(origin.z)) & 1) {
            colour = {0.2f, 0.22f, 0.27f};
        }

        float facing = dot(normal, sun);
        float lit = facing > 0 && nearest_sphere(spheres, origin, sun).sphere < 0 ? facing : 0;
        Vec diffuse = colour * (Vec{1.5f, 1.3f, 1.0f} * lit + Vec{0.12f, 0.16f, 0.26f} * (0.7f + 0.3f * normal.y));
        float cosine = -dot(direction, normal), edge = 1 - cosine;
        float mirror = shine + (1 - shine) * edge * edge * edge * edge * edge;
        light = light + filter * diffuse * (1 - mirror);
        filter = filter * mix({1, 1, 1}, colour, shine) * mirror;
        direction = unit(direction + normal * (2 * cosine));
    }
    return light + filter * sky(direction, sun);
}

SHARED_CODE uchar4 shade(const Sphere* spheres, int x, int y, int width, int height) {
    const Vec eye = {0, 3.4f, -10.5f}, forward = {0, -0.25f, 0.968f}, up = {0, 0.968f, 0.25f};
    Vec sum = {0, 0, 0};
    for (int sample = 0; sample < SAMPLES; sample++) {
        // One spiral of points spreads the samples over both the pixel and the sun's disc.
        float radius = sqrtf((sample + 0.5f) / SAMPLES), angle = GOLDEN_ANGLE * sample;
        float dx = radius * cosf(angle), dy = radius * sinf(angle);
        float across = (x + 0.7f * dx - 0.5f * width) / width, above = (0.5f * height - y + 0.7f * dy) / width;
        Vec sun = unit({-0.7f + 0.05f * dx, 0.65f + 0.05f * dy, -0.45f});
        sum = sum + trace(spheres, eye, unit(forward * 0.95f + Vec{across, 0, 0} + up * above), sun);
    }
    auto level = [](float total) { return (unsigned char)(255.5f * sqrtf(1 - expf(-1.3f / SAMPLES * total))); };
    return make_uchar4(level(sum.x), level(sum.y), level(sum.z), 255);
}

__global__ void render(uchar4* image, const Sphere* __restrict__ spheres, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * width + x] = shade(spheres, x, y, width, height);
}

std::vector<Sphere> scene() {
    std::vector<Sphere> spheres = {{{0, 1.5f, 0}, 1.5f, {0.95f, 0.93f, 0.9f}, 0.95f}};
    for (int i = 1; i < SPHERES; i++) {
        float angle = GOLDEN_ANGLE * i, reach = 1.75f + 0.62f * sqrtf(i), radius = 0.68f - 0.012f * i;
        auto hue = [&](float phase) { return 0.04f + 0.9f * powf(0.5f + 0.5f * cosf(angle + phase), 2); };
        Vec centre = {reach * cosf(angle), radius, reach * sinf(angle)};
        spheres.push_back({centre, radius, {hue(0), hue(2.1f), hue(4.2f)}, i % 3 ? 0.06f : 0.7f});
    }
    return spheres;
}

int main(int argc, char** argv) {
    const char* path = argc > 1 ? argv[1] : "spheres.png";
    const int width = argc > 2 ? std::atoi(argv[2]) : 1280, height = width * 9 / 16;
    if (width < 16 || width > 16000) return std::fprintf(stderr, "the width is from 16 to 16000\n"), 2;

    hipDeviceProp_t device;
    CHECK(hipGetDeviceProperties(&device, 0));
    std::printf("Device: %s, running code for %s\n", device.name, device.gcnArchName);

    std::vector<Sphere> spheres = scene();
    std::vector<uchar4> image(width * height);
    Sphere* device_spheres;
    uchar4* device_image;
    CHECK(hipMalloc(&device_spheres, SPHERES * sizeof(Sphere)));
    CHECK(hipMalloc(&device_image, image.size() * sizeof(uchar4)));
    CHECK(hipMemcpy(device_spheres, spheres.data(), SPHERES * sizeof(Sphere), hipMemcpyHostToDevice));
    for (const char* frame : {"First frame", "Second frame"}) {
        auto start = std::chrono::steady_clock::now();
        render<<<dim3((width + 7) / 8, (height + 7) / 8), dim3(8, 8)>>>(device_image, device_spheres, width, height);
        CHECK(hipGetLastError());
        CHECK(hipDeviceSynchronize());
        std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
        std::printf("%s: %d x %d pixels, %d rays each, in %.1f ms\n", frame, width, height, SAMPLES, time.count());
    }
    CHECK(hipMemcpy(image.data(), device_image, image.size() * sizeof(uchar4), hipMemcpyDeviceToHost));
    CHECK(hipFree(device_image));
    CHECK(hipFree(device_spheres));

    // The two compilers round differently, which now and then moves one ray across an edge.
    int checked = 0, matching = 0;
    for (int i = 0; i < width * height; i += 1 + width * height / 10'007, checked++) {
        uchar4 got = image[i], expected = shade(spheres.data(), i % width, i / width, width, height);
        matching += std::max({abs(got.x - expected.x), abs(got.y - expected.y), abs(got.z - expected.z)}) <= 1;
    }
    std::printf("Check: %d of %d sampled pixels match the host's\n", matching, checked);
    if (!png::write(path, image.data(), width, height)) return std::perror(path), 1;
    std::printf("Wrote %s\n", path);
    return matching >= 0.995 * checked ? 0 : 1;
}
