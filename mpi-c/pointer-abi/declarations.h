typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;
typedef int64_t MPI_Offset;
typedef int MPI_Fint;

typedef struct tool_object *MPI_T_enum, *MPI_T_cvar_handle, *MPI_T_pvar_handle, *MPI_T_pvar_session;
typedef struct tool_object *MPI_T_event_registration, *MPI_T_event_instance;
typedef int MPI_T_cb_safety, MPI_T_source_order;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR, cancelled;
    uint64_t bytes;
} MPI_Status, MPI_F08_status;

int copy_attribute(MPI_Comm, int key, void *state, void *in, void *out, int *flag);
#define MPI_COMM_DUP_FN copy_attribute
#define MPI_TYPE_DUP_FN ((MPI_Type_copy_attr_function *)(void (*)(void))copy_attribute)
#define MPI_COMM_NULL_COPY_FN ((MPI_Comm_copy_attr_function *)0)
#define MPI_TYPE_NULL_COPY_FN ((MPI_Type_copy_attr_function *)0)
#define MPI_COMM_NULL_DELETE_FN ((MPI_Comm_delete_attr_function *)0)
#define MPI_TYPE_NULL_DELETE_FN ((MPI_Type_delete_attr_function *)0)

#define MPI_UNWEIGHTED ((int *)2)
#define MPI_WEIGHTS_EMPTY ((int *)3)
