/* libgit2, loaded on demand. After git2_load, call git2.git_whatever(...). */
#pragma once

#include "os/os.h"

#include <git2.h>
#include <git2/sys/commit.h>
#include <git2/sys/repository.h>

#define GIT2_VERSION (LIBGIT2_VER_MAJOR * 10000 + LIBGIT2_VER_MINOR * 100 + LIBGIT2_VER_REVISION)

/* Ubuntu 22.04 has 1.1. */
#if GIT2_VERSION < 10200
#define GIT2_RENAMED_FUNCTIONS(X) X(git_filter_list_apply_to_data) X(git_oidarray_free)
#else
#define GIT2_RENAMED_FUNCTIONS(X) X(git_filter_list_apply_to_buffer) X(git_oidarray_dispose)
#endif

#define GIT2_FUNCTIONS(X)            \
    GIT2_RENAMED_FUNCTIONS(X)        \
    X(git_attr_get)                  \
    X(git_attr_value)                \
    X(git_blob_filter)               \
    X(git_blob_free)                 \
    X(git_blob_is_binary)            \
    X(git_blob_lookup)               \
    X(git_blob_rawcontent)           \
    X(git_blob_rawsize)              \
    X(git_branch_is_checked_out)     \
    X(git_buf_dispose)               \
    X(git_commit_author)             \
    X(git_commit_create_from_ids)    \
    X(git_commit_free)               \
    X(git_commit_lookup)             \
    X(git_commit_message)            \
    X(git_commit_parent_id)          \
    X(git_commit_tree_id)            \
    X(git_config_foreach)            \
    X(git_config_foreach_match)      \
    X(git_config_free)               \
    X(git_config_open_ondisk)        \
    X(git_config_parse_bool)         \
    X(git_diff_free)                 \
    X(git_diff_print)                \
    X(git_diff_tree_to_tree)         \
    X(git_error_last)                \
    X(git_filter_list_free)          \
    X(git_filter_list_load)          \
    X(git_index_add)                 \
    X(git_index_entrycount)          \
    X(git_index_free)                \
    X(git_index_get_byindex)         \
    X(git_index_new)                 \
    X(git_index_open)                \
    X(git_index_set_version)         \
    X(git_index_write)               \
    X(git_index_write_tree_to)       \
    X(git_libgit2_init)              \
    X(git_libgit2_opts)              \
    X(git_merge_base)                \
    X(git_merge_bases)               \
    X(git_merge_file_from_index)     \
    X(git_merge_file_result_free)    \
    X(git_merge_trees)               \
    X(git_odb_add_alternate)         \
    X(git_odb_add_backend)           \
    X(git_odb_backend_loose)         \
    X(git_odb_backend_pack)          \
    X(git_odb_exists)                \
    X(git_odb_foreach)               \
    X(git_odb_free)                  \
    X(git_odb_hash)                  \
    X(git_odb_new)                   \
    X(git_odb_object_data)           \
    X(git_odb_object_free)           \
    X(git_odb_object_size)           \
    X(git_odb_object_type)           \
    X(git_odb_open)                  \
    X(git_odb_read)                  \
    X(git_odb_read_header)           \
    X(git_odb_write)                 \
    X(git_oid_fromraw)               \
    X(git_oid_fromstr)               \
    X(git_oid_tostr)                 \
    X(git_packbuilder_foreach)       \
    X(git_packbuilder_free)          \
    X(git_packbuilder_insert)        \
    X(git_packbuilder_new)           \
    X(git_packbuilder_object_count)  \
    X(git_packbuilder_write)         \
    X(git_patch_free)                \
    X(git_patch_from_blobs)          \
    X(git_patch_from_buffers)        \
    X(git_patch_line_stats)          \
    X(git_patch_to_buf)              \
    X(git_reference_create_matching) \
    X(git_reference_delete)          \
    X(git_reference_foreach_name)    \
    X(git_reference_free)            \
    X(git_reference_lookup)          \
    X(git_reference_name_to_id)      \
    X(git_reference_normalize_name)  \
    X(git_reference_symbolic_target) \
    X(git_reference_target)          \
    X(git_repository_free)           \
    X(git_repository_index)          \
    X(git_repository_open_bare)      \
    X(git_repository_open_ext)       \
    X(git_repository_set_config)     \
    X(git_repository_set_ident)      \
    X(git_repository_set_index)      \
    X(git_repository_set_odb)        \
    X(git_repository_set_workdir)    \
    X(git_repository_state)          \
    X(git_repository_wrap_odb)       \
    X(git_revwalk_free)              \
    X(git_revwalk_hide)              \
    X(git_revwalk_new)               \
    X(git_revwalk_next)              \
    X(git_revwalk_push)              \
    X(git_signature_free)            \
    X(git_signature_now)             \
    X(git_tree_entry_byindex)        \
    X(git_tree_entry_byname)         \
    X(git_tree_entry_bypath)         \
    X(git_tree_entry_filemode)       \
    X(git_tree_entry_free)           \
    X(git_tree_entry_id)             \
    X(git_tree_entry_name)           \
    X(git_tree_entrycount)           \
    X(git_tree_free)                 \
    X(git_tree_lookup)               \
    X(git_treebuilder_entrycount)    \
    X(git_treebuilder_free)          \
    X(git_treebuilder_get)           \
    X(git_treebuilder_insert)        \
    X(git_treebuilder_new)           \
    X(git_treebuilder_remove)        \
    X(git_treebuilder_write)

extern struct git2 {
    GIT2_FUNCTIONS(DYNLOAD_MEMBER)
} git2;

bool git2_load(struct err *err);
const char *git2_error(void); /* the message of the last failed call */

/* libgit2 opens whatever the file includes, and would wait for ever on a FIFO. */
bool git2_open_config(git_config **config, const char *path, int timeout_s, bool *timed_out);

/* The calls that differ between libgit2's versions. */

int git2_apply_filters(git_buf *out, git_filter_list *filters, const struct buf *content);
void git2_free_ids(git_oidarray *ids);
int git2_loose_backend(git_odb_backend **out, const char *folder); /* it compresses for speed */
int git2_pack_backend(git_odb_backend **out, const char *folder);
