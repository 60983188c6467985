/* Looks up sections and settings by name, and says what a wrong name may have meant. */
#include "common/nearest.h"
#include "common/workdir.h"
#include "defs/setting.h"

enum settings_file section_file(const struct section *section)
{
    return section->home == HOME_CONFIG ? SETTINGS_SYSTEM : SETTINGS_SOURCE;
}

const char *settings_file_name(enum settings_file file)
{
    return file == SETTINGS_SYSTEM ? WORKDIR_SYSTEM_FILE : WORKDIR_SOURCES "/NAME.ini";
}

static bool is_name(const char *name, struct slice typed)
{
    return name != NULL && slice_equal(slice_of(name), typed);
}

static bool check_endpoint(const char *name, struct error *err)
{
    if (name[0] == '\0' || strpbrk(name, " \t\f\v.") != NULL || strcmp(name, "target") == 0) {
        error_set(err, ERROR_USAGE, "an endpoint needs a name of one word, other than \"target\"");
        return error_hint(err, "Write it as in [endpoint east].");
    }
    return true;
}

bool section_find(const char *text, struct heading *heading, struct error *err)
{
    struct slice word = {text, strcspn(text, " \t")};
    const char *rest = text + word.length + strspn(text + word.length, " \t");
    struct nearest nearest = {.typed = text};

    for (const struct section *section = setting_sections; section->name != NULL; section++) {
        bool named = section->home == HOME_ENDPOINT;

        if ((is_name(section->name, word) || is_name(section->alias, word)) &&
            (named || *rest == '\0')) {
            *heading = (struct heading){section, rest};
            return !named || check_endpoint(rest, err);
        }
        nearest_offer(&nearest, section->name);
    }
    error_set(err, ERROR_USAGE, "unknown section [%s]", text);
    return error_hint(err, "Did you mean [%s]?", nearest.best);
}

static const struct setting *find_exactly(const struct section *section, const char *key)
{
    struct slice typed = slice_of(key);

    for (const struct setting *setting = section->settings; setting->key != NULL; setting++) {
        if (is_name(setting->key, typed) || is_name(setting->alias, typed) ||
            is_name(setting->second_alias, typed)) {
            return setting;
        }
    }
    return NULL;
}

static bool hint_other_section(const char *key, struct error *err)
{
    for (const struct section *other = setting_sections; other->name != NULL; other++) {
        size_t length = strlen(other->name);
        bool qualified = strncmp(key, other->name, length) == 0 && key[length] == '.';
        const char *bare = qualified ? key + length + 1 : key;

        if (!other->internal && find_exactly(other, bare) != NULL) {
            error_hint(err, "\"%s\" belongs under [%s] in %s.", bare, other->name,
                       settings_file_name(section_file(other)));
            return true;
        }
    }
    return false;
}

const struct setting *setting_find(const struct section *section, const char *key,
                                   struct error *err)
{
    const struct setting *setting = find_exactly(section, key);
    struct nearest nearest = {.typed = key};

    if (setting != NULL) {
        return setting;
    }
    for (setting = section->settings; setting->key != NULL; setting++) {
        nearest_offer(&nearest, setting->key);
        if (setting->alias != NULL) {
            nearest_offer(&nearest, setting->alias);
        }
    }
    error_set(err, ERROR_USAGE, "unknown setting \"%s\" in [%s]", key, section->name);
    if (nearest.distance <= 1 || !hint_other_section(key, err)) {
        error_hint(err, "Did you mean \"%s\"?", nearest.best);
    }
    return NULL;
}
