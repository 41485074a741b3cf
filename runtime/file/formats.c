/* The other files that people take for weights, and what to do with each. */
#include "runtime/file/safetensors.h"

#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

/* save_file takes neither tensors that share memory nor those with strides. */
#define FROM_TORCH(file)                                                                           \
    "safetensors.torch.save_file({k: v.contiguous().clone() for k, v in torch.load(" file          \
    ", \"cpu\").items()}, \"weights.safetensors\")"

#define ZIP "PK\3\4"
#define ELF "\177ELF"

static const char NUMPY[] =
    "a NumPy file; convert an .npz to safetensors with "
    "safetensors.numpy.save_file(dict(numpy.load(path)), \"weights.safetensors\")";
static const char PYTORCH[] =
    "a PyTorch file; convert a state_dict to safetensors with " FROM_TORCH("path");

/* The first that fits. A zip archive starts with the name of its first member. */
static const struct {
    const char *start, *holds, *description;
} FORMATS[] = {
    {"\x93NUMPY", "", NUMPY},
    {ZIP, ".npy", NUMPY},
    {ZIP, "/data.pkl", PYTORCH},
    {ZIP, "data{",
     "a Stable-Baselines3 file; convert it with " FROM_TORCH(
         "zipfile.ZipFile(path).open(\"policy.pth\")")},
    {ZIP, "", "a zip archive, not a safetensors file; unpack it first"},
    {"\x80\2", "", PYTORCH},
    {"\x80\4", "", "a pickle, not a safetensors file"},
    {"\x80\5", "", "a pickle, not a safetensors file"},
    {"\x1f\x8b", "", "compressed with gzip, not a safetensors file; unpack it first"},
    {"\x89HDF", "", "an HDF5 file, not a safetensors file"},
    {ELF, "", "an artifact or another program, not a safetensors file"},
    {"version https://git-lfs", "", "a Git LFS pointer, not a safetensors file; run git lfs pull"},
    {"", "", "not a safetensors file"},
};

static bool starts_with(const char *bytes, size_t size, const char *magic) {
    return size >= strlen(magic) && memcmp(bytes, magic, strlen(magic)) == 0;
}

bool refuse_other_format(const char *start, size_t size, polc_status *status) {
    int i = 0;
    while (!starts_with(start, size, FORMATS[i].start) ||
           !memmem(start, size, FORMATS[i].holds, strlen(FORMATS[i].holds)))
        i++;
    return FAIL(status, POLC_BAD_FILE, "this is %s", FORMATS[i].description);
}

bool is_source_path(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".ir") == 0;
}

bool tensor_file_may_replace(const char *path, polc_status *status) {
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return true;
    char start[sizeof ELF] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_program =
        descriptor >= 0 && read(descriptor, start, strlen(ELF)) > 0 && strcmp(start, ELF) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return !(is_program || is_source_path(path)) ||
           FAIL(status, POLC_INVALID_ARGUMENT, "writing tensors to %s would overwrite %s", path,
                is_program ? "an artifact or another program" : "a model's source");
}
