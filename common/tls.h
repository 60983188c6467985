/* The serving side of TLS, in version 1.2 or later. */
#ifndef COMMON_TLS_H
#define COMMON_TLS_H

#include <openssl/ssl.h>

#include "common/error.h"

/* From two PEM files. The result is for SSL_CTX_free. NULL on failure, which is ERROR_USAGE. */
SSL_CTX *tls_server_context(const char *certificate_path, const char *key_path, struct error *err);

#endif
