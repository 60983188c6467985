/* Loads a certificate and its key. */
#include "common/tls.h"

#include <openssl/err.h>
#include <string.h>

static bool refuse(struct error *err, const char *what, const char *path)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    error_set(err, ERROR_USAGE, "could not use the %s \"%s\": %s", what, path,
              reason != NULL ? reason : "unknown reason");
    return error_hint(err, "Name a certificate and its unencrypted key, both in PEM format. A "
                           "relative path starts at the working directory.");
}

static bool load(SSL_CTX *context, const char *certificate_path, const char *key_path,
                 struct error *err)
{
    static char no_passphrase[] = "";

    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_use_certificate_chain_file(context, certificate_path) != 1) {
        return refuse(err, "certificate", certificate_path);
    }
    /* Otherwise OpenSSL would ask for one at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1) {
        return refuse(err, "key", key_path);
    }
    (void)SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    return true;
}

SSL_CTX *tls_server_context(const char *certificate_path, const char *key_path, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());

    if (!load(context, certificate_path, key_path, err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}
