/* The arithmetic instructions, each in every form that is known. */
#ifndef POLC_TESTS_DEVICE_PTX_FORMS_H
#define POLC_TESTS_DEVICE_PTX_FORMS_H

#include "tests/device/ptx/program.h"

enum { FORM_INPUTS = 4 };

typedef struct {
    const char *name;
    Compute *compute;
    bool is_signed;
    uint8_t result_bytes, input_bytes[FORM_INPUTS]; /* 0 past the last input. */
} Form;

/* By its mnemonic, as in "mad.lo.s32"; NULL if unknown. The type .bN is taken as .uN. */
const Form *form_find(const char *mnemonic);

#endif
