/*
 * Services: the residents of the whole server. They start before the sources and end after them,
 * and keep the settings that the server started with.
 */
#include "master/state.h"

enum {
    SERVICE_GRACE_MS = 2000
};

static bool wants_tracer(const struct config *config)
{
    return config->trace_level != TRACE_LEVEL_OFF;
}

static bool wants_console(const struct config *config)
{
    return address_is_set(&config->console.address);
}

/* A new service needs a row here, and a case in command/child.c. It must end on SIGTERM. */
static const struct service {
    enum role role;
    bool (*wanted)(const struct config *config); /* NULL ends the list */
} services[] = {
    {ROLE_TRACER, wants_tracer},
    {ROLE_CONSOLE, wants_console},
    {ROLE_LISTENER, config_has_pushed_source},
    {0},
};

static pid_t spawn_service(struct resident *resident)
{
    const struct master *master = resident->master;
    int socket = master->service_sockets[resident->role];
    struct spawn spawn = {
        .assignment = {.role = resident->role, .foreground = master->assignment.foreground},
        .subject = "",
        .fds = {socket != 0 ? socket : -1, master->lock_fd, master->board_fd, master->bundle->fd,
                -1, -1},
    };

    return master_spawn(&spawn);
}

void services_start(struct master *master)
{
    for (const struct service *service = services; service->wanted != NULL; service++) {
        if (service->wanted(master->bundle->config)) {
            struct resident *resident = &master->services[master->service_count++];

            resident_open(resident, master, NULL, service->role, spawn_service);
            resident_start(resident);
        }
    }
}

void services_bury(struct master *master, pid_t pid, int status)
{
    for (size_t i = 0; i < master->service_count; i++) {
        struct resident *resident = &master->services[i];

        /* One that ends cleanly unasked has had a signal meant for the whole family. */
        if (*resident->pid == pid) {
            resident_bury(resident, status, resident->asked_to_end || status == 0);
        }
    }
}

bool services_stop(struct master *master)
{
    bool gone = true;

    for (size_t i = 0; i < master->service_count; i++) {
        master->services[i].halted = true;
        resident_ask_to_end(&master->services[i], SERVICE_GRACE_MS);
        gone = gone && resident_is_gone(&master->services[i]);
    }
    return gone;
}
