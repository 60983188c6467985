/*
 * evhttp 2.1 limits neither the number of connections nor their whole time, and does not say when
 * one ends. So this keeps a reference to each one's bufferevent, which evhttp leaves without
 * callbacks once it has done with it.
 */
#include "monitor/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/memory.h"

enum {
    SWEEP_INTERVAL_MS = 500
};

struct connection {
    struct bufferevent *stream;
    int64_t deadline_ms;
};

struct http {
    struct evhttp *server;
    SSL_CTX *tls;
    struct timer *sweeper;
    size_t count;
    struct connection connections[HTTP_MAX_CONNECTIONS]; /* the oldest first */
};

/* These calls fail only for want of memory. */
static void *require(void *made)
{
    if (made == NULL) {
        (void)fputs("penstock: could not set up an HTTP connection\n", stderr);
        abort();
    }
    return made;
}

static bool has_ended(const struct connection *connection)
{
    void *owner = NULL;

    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &owner);
    return owner == NULL;
}

/* Lets go of those that have ended, and ends those that are due by this time. */
static void sweep(struct http *http, int64_t now_ms)
{
    size_t kept = 0;

    for (size_t i = 0; i < http->count; i++) {
        const struct connection *connection = &http->connections[i];

        if (has_ended(connection) || connection->deadline_ms <= now_ms) {
            (void)shutdown(bufferevent_getfd(connection->stream), SHUT_RDWR);
            (void)bufferevent_decref(connection->stream);
        } else {
            http->connections[kept++] = *connection;
        }
    }
    http->count = kept;
}

static void on_sweep(void *context)
{
    struct http *http = context;

    sweep(http, clock_steady_ms());
    if (http->count > 0) {
        timer_set(http->sweeper, SWEEP_INTERVAL_MS);
    }
}

static struct bufferevent *open_stream(struct event_base *base, SSL_CTX *tls)
{
    if (tls == NULL) {
        return require(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    }
    return require(bufferevent_openssl_socket_new(
        base, -1, require(SSL_new(tls)), BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE));
}

/* The oldest makes way, so that clients who say nothing cannot keep others out. */
static struct bufferevent *on_connection(struct event_base *base, void *context)
{
    struct http *http = context;
    struct bufferevent *stream = open_stream(base, http->tls);
    int64_t now_ms = clock_steady_ms();

    sweep(http, now_ms);
    if (http->count == HTTP_MAX_CONNECTIONS) {
        http->connections[0].deadline_ms = now_ms;
        sweep(http, now_ms);
    }
    if (http->count == 0) {
        timer_set(http->sweeper, SWEEP_INTERVAL_MS);
    }
    /* evhttp goes on reading while it answers, and would keep all that a client sends. */
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * (size_t)HTTP_MAX_HEAD_BYTES);
    bufferevent_incref(stream);
    http->connections[http->count++] = (struct connection){stream, now_ms + HTTP_LIFETIME_MS};
    return stream;
}

struct http *http_new(struct loop *loop, int listener, SSL_CTX *tls, http_handler *handler,
                      void *context)
{
    struct http *http = NEW(struct http, 1);
    struct timeval idle = clock_timeval(HTTP_IDLE_MS);

    http->server = require(evhttp_new(loop_base(loop)));
    http->tls = tls;
    http->sweeper = loop_timer(loop, on_sweep, http);
    evhttp_set_max_headers_size(http->server, HTTP_MAX_HEAD_BYTES);
    evhttp_set_max_body_size(http->server, 0);
    evhttp_set_timeout_tv(http->server, &idle);
    evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_bevcb(http->server, on_connection, http);
    evhttp_set_gencb(http->server, handler, context);
    (void)require(evhttp_accept_socket_with_handle(http->server, listener));
    return http;
}

void http_free(struct http *http)
{
    evhttp_free(http->server);
    sweep(http, INT64_MAX);
    timer_cancel(http->sweeper);
    free(http);
}

const char *http_header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

void http_reply(struct evhttp_request *request, int status, const char *media, struct slice body)
{
    static const char *const always[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
        {"Cross-Origin-Opener-Policy", "same-origin"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
        {"Connection", "close"},
    };
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    for (size_t i = 0; i < COUNT_OF(always); i++) {
        (void)evhttp_add_header(headers, always[i][0], always[i][1]);
    }
    (void)evhttp_add_header(headers, "Content-Type", media);
    if (status == HTTP_UNAUTHORIZED) {
        (void)evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
    }
    if (body.length > 0 && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
        (void)evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.length);
    }
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_refuse(struct evhttp_request *request, int status, const char *reason)
{
    char *line = memory_printf("%s\n", reason);

    http_reply(request, status, MEDIA_TEXT, slice_of(line));
    free(line);
}
