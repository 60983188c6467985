/* The assembler reads the files, so the build needs no tool to turn them into C. */
#include "monitor/page.h"

#include <string.h>

#include "common/memory.h"

#define EMBED(symbol, file)                                                        \
    __asm__(".pushsection .rodata\n"                                               \
            ".globl " #symbol "\n" #symbol ": .incbin \"monitor/page/" file "\"\n" \
            ".byte 0\n"                                                            \
            ".popsection")

extern const char page_html[], page_style[], page_script[], page_figures[], page_icon[];

EMBED(page_html, "index.html");
EMBED(page_style, "console.css");
EMBED(page_script, "console.js");
EMBED(page_figures, "figures.js");
EMBED(page_icon, "icon.svg");

static const struct page_file files[] = {
    {"/", "text/html; charset=utf-8", page_html},
    {"/console.css", "text/css; charset=utf-8", page_style},
    {"/console.js", "text/javascript; charset=utf-8", page_script},
    {"/figures.js", "text/javascript; charset=utf-8", page_figures},
    {"/icon.svg", "image/svg+xml", page_icon},
};

const struct page_file *page_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(files[i].path, path) == 0) {
            return &files[i];
        }
    }
    return NULL;
}
