/* The forms in which "penstock trace" prints events, to standard output. */
#ifndef COMMAND_TRACE_PRINT_H
#define COMMAND_TRACE_PRINT_H

#include "monitor/trace_file.h"

typedef void trace_printer(struct trace_events *events);

trace_printer trace_print_text, trace_print_json, trace_print_chrome;

/* These two reorder the events. */
trace_printer trace_print_summary, trace_print_summary_json;

#endif
