/* The client of web.h. */
#include "tests/support/web.h"

#include <openssl/ssl.h>
#include <signal.h>
#include <unistd.h>

#include "common/bytes.h"
#include "tests/support/loopback.h"

struct web *web_create(void)
{
    struct web *web = ARENA_NEW(fixture_arena(), struct web, 1);

    (void)signal(SIGPIPE, SIG_IGN);
    web->port = loopback_hold();
    web->replica = replica_create();
    return web;
}

void web_start(struct web *web, const char *options)
{
    replica_start(web->replica, fixture_printf("--set server.console=%d %s", web->port, options));
    web_log_in(web, "console");
}

void web_log_in(struct web *web, const char *command)
{
    replica_do(web->replica, command);

    const char *output = web->replica->output;

    web->url = fixture_printf("%.*s", (int)strcspn(output, "\n"), output);
    web->login =
        fixture_printf("Authorization: Bearer %s\r\n", web->url + strcspn(web->url, "=") + 1);
}

static BIO *secure(BIO *plain, const char *certificate)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    if (context == NULL || SSL_CTX_load_verify_locations(context, certificate, NULL) != 1) {
        fixture_fail("could not load %s", certificate);
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

    BIO *stream = BIO_push(BIO_new_ssl(context, 1), plain);

    SSL_CTX_free(context);
    return stream;
}

struct web_reply web_send(const struct web *web, const char *request)
{
    int fd = loopback_connect(web->port);
    struct buf received = {0};
    char piece[4096];

    if (fd < 0) {
        fixture_fail("nothing listens on port %d", web->port);
    }
    BIO *stream = BIO_new_socket(fd, BIO_CLOSE);

    stream = web->certificate != NULL ? secure(stream, web->certificate) : stream;
    (void)BIO_puts(stream, request);
    for (int got = 0; (got = BIO_read(stream, piece, sizeof(piece))) > 0;) {
        buf_add(&received, piece, (size_t)got);
    }
    BIO_free_all(stream);

    char *head = fixture_printf("%s", buf_text(&received));
    char *gap = strstr(head, "\r\n\r\n");

    buf_free(&received);
    if (gap == NULL) {
        return (struct web_reply){0, "", ""};
    }
    *gap = '\0';
    return (struct web_reply){(int)strtol(head + strcspn(head, " "), NULL, 10), head, gap + 4};
}

struct web_reply web_ask(const struct web *web, const char *what, const char *headers)
{
    return web_send(web, fixture_printf("%s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n%s\r\n", what,
                                        web->port, headers));
}
