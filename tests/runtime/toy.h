/* An artifact written by hand. Its kernels are C, so that a sanitizer sees what they touch.
 *
 *     buffer left, right: f32[TOY_TILES]
 *     entry advance() adds 1 to `left`, and then copies it, reversed, to `right`
 *     entry totals() -> sums: f32[2], of `left` and of `right`, from a cache that `prepare` fills
 */
#ifndef POLC_TESTS_RUNTIME_TOY_H
#define POLC_TESTS_RUNTIME_TOY_H

#include "runtime/polc.h"

enum { TOY_TILES = 61 };
enum { TOY_ADVANCE, TOY_TOTALS };

polc_artifact toy_artifact(void);

#endif
