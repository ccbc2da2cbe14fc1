/* Datatypes: building, decoding, packing and reducing them. */
#include "check.h"

#include <complex.h>
#include <limits.h>
#include <stddef.h>

#define INTS(...) (int[]){__VA_ARGS__}
#define AINTS(...) (MPI_Aint[]){__VA_ARGS__}
#define COUNTS(...) (MPI_Count[]){__VA_ARGS__}
#define FORMAT(...) (sprintf(formatted, __VA_ARGS__), formatted)

static char formatted[128];

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

/* The type's combiner and arguments are as `expected` spells them: i for an integer, a for an
 * address, c for a large count, then the names of the types. Frees the type. */
static int decodes_as(MPI_Datatype type, int combiner, const char *expected) {
    MPI_Count ni, na, nc, nd, counts[32];
    MPI_Aint addresses[32];
    MPI_Datatype types[32];
    int found, length, integers[32];
    char text[512] = "", *end = text, name[MPI_MAX_OBJECT_NAME];
    MPI_Type_get_envelope_c(type, &ni, &na, &nc, &nd, &found);
    MPI_Type_get_contents_c(type, ni, na, nc, nd, integers, addresses, counts, types);
    for (int i = 0; i < ni; i++) end += sprintf(end, "i%d ", integers[i]);
    for (int i = 0; i < na; i++) end += sprintf(end, "a%ld ", (long)addresses[i]);
    for (int i = 0; i < nc; i++) end += sprintf(end, "c%ld ", (long)counts[i]);
    for (int i = 0; i < nd; i++) MPI_Type_get_name(types[i], name, &length), end = stpcpy(end, name);
    MPI_Type_free(&type);
    if (strcmp(text, expected)) fprintf(stderr, "decoded as: %s\n", text);
    return found == combiner && !strcmp(text, expected);
}

static void every_constructor_decodes_to_its_arguments(void) {
    MPI_Datatype t, mixed[2] = {MPI_INTEGER, MPI_DOUBLE_INT};
    int how[2] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    int blocks[2] = {2, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Type_dup(MPI_INT32_T, &t);
    CHECK(decodes_as(t, MPI_COMBINER_DUP, "MPI_INT32_T"));
    MPI_Type_dup(MPI_C_FLOAT_COMPLEX, &t);
    CHECK(decodes_as(t, MPI_COMBINER_DUP, "MPI_C_COMPLEX"));
    MPI_Type_contiguous(3, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_CONTIGUOUS, "i3 MPI_INT"));
    MPI_Type_vector(3, 2, -5, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_VECTOR, "i3 i2 i-5 MPI_INT"));
    MPI_Type_create_hvector(3, 2, 40, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_HVECTOR, "i3 i2 a40 MPI_INT"));
    MPI_Type_indexed(2, INTS(1, 0), INTS(7, 3), MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_INDEXED, "i2 i1 i0 i7 i3 MPI_INT"));
    MPI_Type_create_hindexed(2, INTS(1, 4), AINTS(8, 32), MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_HINDEXED, "i2 i1 i4 a8 a32 MPI_INT"));
    MPI_Type_create_indexed_block(2, 3, INTS(7, 1), MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_INDEXED_BLOCK, "i2 i3 i7 i1 MPI_INT"));
    MPI_Type_create_hindexed_block(2, 3, AINTS(64, 4), MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_HINDEXED_BLOCK, "i2 i3 a64 a4 MPI_INT"));
    MPI_Type_create_struct(2, INTS(1, 3), AINTS(0, 8), mixed, &t);
    CHECK(decodes_as(t, MPI_COMBINER_STRUCT, "i2 i1 i3 a0 a8 MPI_INTEGERMPI_DOUBLE_INT"));
    MPI_Type_create_subarray(2, INTS(8, 9), INTS(3, 4), INTS(0, 1), MPI_ORDER_C, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_SUBARRAY, FORMAT("i2 i8 i9 i3 i4 i0 i1 i%d MPI_INT", MPI_ORDER_C)));
    MPI_Type_create_darray(6, 4, 2, INTS(8, 9), how, blocks, INTS(2, 3), MPI_ORDER_C, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_DARRAY,
                     FORMAT("i6 i4 i2 i8 i9 i%d i%d i2 i%d i2 i3 i%d MPI_INT", how[0], how[1], blocks[1], MPI_ORDER_C)));
    MPI_Type_create_resized(MPI_INT, -4, 12, &t);
    CHECK(decodes_as(t, MPI_COMBINER_RESIZED, "a-4 a12 MPI_INT"));

    MPI_Type_vector_c(1L << 33, 2, 5, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_VECTOR, "c8589934592 c2 c5 MPI_INT"));
    MPI_Type_create_hindexed_c(2, COUNTS(1, 4), COUNTS(8, 32), MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_HINDEXED, "c2 c1 c4 c8 c32 MPI_INT"));
    MPI_Type_create_subarray_c(1, COUNTS(8), COUNTS(3), COUNTS(2), MPI_ORDER_FORTRAN, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_SUBARRAY, FORMAT("i1 i%d c8 c3 c2 MPI_INT", MPI_ORDER_FORTRAN)));
    MPI_Type_create_darray_c(2, 1, 1, COUNTS(8), how, blocks, INTS(2), MPI_ORDER_C, MPI_INT, &t);
    CHECK(decodes_as(t, MPI_COMBINER_DARRAY, FORMAT("i2 i1 i1 i%d i2 i2 i%d c8 MPI_INT", how[0], MPI_ORDER_C)));
    MPI_Type_create_resized_c(MPI_INT, -4, 12, &t);
    CHECK(decodes_as(t, MPI_COMBINER_RESIZED, "c-4 c12 MPI_INT"));
}

static void a_type_outlives_the_handle_of_its_part(void) {
    MPI_Datatype inner, outer;
    int count;
    MPI_Type_vector(2, 1, 3, MPI_SHORT, &inner);
    MPI_Type_contiguous(5, inner, &outer);
    MPI_Type_free(&inner);
    CHECK(inner == MPI_DATATYPE_NULL);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &inner);
    MPI_Type_free(&outer);
    CHECK(count == 5 && decodes_as(inner, MPI_COMBINER_VECTOR, "i2 i1 i3 MPI_SHORT"));
}

static void sizes_past_an_int_need_the_large_forms(void) {
    MPI_Datatype big;
    MPI_Count large, lb, extent;
    int small;
    MPI_Type_vector(1 << 30, 1, -2, MPI_DOUBLE, &big);
    MPI_Type_commit(&big);
    MPI_Type_size(big, &small), MPI_Type_size_c(big, &large);
    CHECK(small == MPI_UNDEFINED && large == 8L << 30);
    MPI_Type_get_true_extent_x(big, &lb, &extent);
    CHECK(lb == 16 - (16L << 30) && extent == 8 - lb);
    MPI_Pack_size(1, big, WORLD, &small), MPI_Pack_size_c(1, big, WORLD, &large);
    CHECK(small == MPI_UNDEFINED && large == 8L << 30);
    MPI_Type_free(&big);
}

struct particle {
    char kind;
    double position[2];
    short charge;
};

static void structs_travel_typed_packed_or_from_the_bottom(void) {
    struct particle out[2] = {{'a', {1, rank}, -1}, {'b', {3, 4}, 2}}, in[2] = {0};
    MPI_Aint lb, extent, address;
    MPI_Aint places[3] = {0, offsetof(struct particle, position), offsetof(struct particle, charge)};
    MPI_Datatype types[3] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, particle, absolute;
    MPI_Status status;
    char packed[64];
    int position = 0, elements;
    MPI_Type_create_struct(3, INTS(1, 2, 1), places, types, &particle);
    MPI_Type_get_extent(particle, &lb, &extent);
    CHECK(lb == 0 && extent == sizeof *out);
    MPI_Get_address(out, &address);
    MPI_Type_create_hindexed_block(1, 2, &address, particle, &absolute);
    MPI_Type_commit(&particle), MPI_Type_commit(&absolute);

    MPI_Sendrecv(MPI_BOTTOM, 1, absolute, right, 0, packed, 64, MPI_PACKED, left, 0, WORLD, &status);
    MPI_Unpack(packed, 64, &position, in, 2, particle, WORLD);
    CHECK(position == 38 && count_of(&status, MPI_PACKED) == 38);
    CHECK(in[0].position[1] == left && in[1].kind == 'b' && in[1].charge == 2);

    position = 0;
    MPI_Pack(&out[1], 1, particle, packed, 64, &position, WORLD);
    MPI_Pack("z", 1, MPI_CHAR, packed, 64, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, right, 0, in, 2, particle, left, 0, WORLD, &status);
    MPI_Get_elements(&status, particle, &elements);
    CHECK(elements == 5 && count_of(&status, particle) == MPI_UNDEFINED);
    CHECK(in[0].kind == 'b' && in[1].kind == 'z' && in[1].position[0] == 3);
    MPI_Type_free(&particle), MPI_Type_free(&absolute);
}

static void external32_is_big_endian(void) {
    long number = -2;
    long double real = -1.5L;
    char packed[20];
    MPI_Aint position = 0, bytes;
    MPI_Pack_external_size("external32", 3, MPI_LONG, &bytes);
    MPI_Pack_external("external32", &number, 1, MPI_LONG, packed, 20, &position);
    MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, packed, 20, &position);
    CHECK(bytes == 12 && position == 20 && !memcmp(packed, "\xff\xff\xff\xfe\xbf\xff\x80\0", 8));
    number = real = position = 0;
    MPI_Unpack_external("external32", packed, 20, &position, &number, 1, MPI_LONG);
    MPI_Unpack_external("external32", packed, 20, &position, &real, 1, MPI_LONG_DOUBLE);
    CHECK(position == 20 && number == -2 && real == -1.5L);
}

static void wide_numbers_reduce_as_c_computes_them(void) {
    volatile long double third = 1.0L / 3, seventh = 1.0L / 7;
    long double x = third, sum = seventh, product = seventh;
    long double complex z = 1 + 2 * I, w = 3 - 4 * I;
    /* Static, so that the padding within a long double is initialised when memcheck sees it sent. */
    static struct {
        long double value;
        int index;
    } mine[2], best[2];
    mine[0].value = mine[0].index = rank, mine[1].value = third, mine[1].index = -rank;
    MPI_Reduce_local(&x, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM);
    MPI_Reduce_local(&x, &product, 1, MPI_LONG_DOUBLE, MPI_PROD);
    MPI_Reduce_local(&z, &w, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD);
    CHECK(sum == third + seventh && product == third * seventh && w == 11 + 2 * I);
    MPI_Allreduce(mine, best, 2, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(best[0].value == size - 1 && best[0].index == size - 1 && best[1].index == 1 - size);
}

static MPI_Datatype spaced;

/* Composes maps x -> a x + b, of which a lies before the element's base and b after it. */
static void compose(void *first, void *second, int *count, MPI_Datatype *type) {
    unsigned *f = first, *g = second;
    CHECK(*type == spaced);
    for (int i = 0; i < *count; i++, f += 3, g += 3) g[1] += g[-1] * f[1], g[-1] *= f[-1];
}

static void a_users_operation_sees_a_derived_types_own_layout(void) {
    enum { COUNT = 5000 };
    static unsigned mine[COUNT][3], all[COUNT][3];
    MPI_Op op;
    MPI_Type_create_indexed_block(2, 1, INTS(-1, 1), MPI_UNSIGNED, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(compose, 0, &op);
    for (int i = 0; i < COUNT; i++) mine[i][0] = rank + 2, mine[i][2] = i + rank, all[i][1] = 77;
    MPI_Allreduce(&mine[0][1], &all[0][1], COUNT, spaced, op, WORLD);
    for (int i = 0; i < COUNT; i++) {
        unsigned a = 1, b = 0;
        for (int r = 0; r < size; r++) a *= r + 2, b = b * (r + 2) + i + r;
        CHECK(all[i][0] == a && all[i][1] == 77 && all[i][2] == b);
    }
    MPI_Op_free(&op), MPI_Type_free(&spaced);
}

static void fortran_kinds_and_pairs_are_predefined(void) {
    MPI_Datatype kind, again, pair;
    int bytes, count;
    double x = 2, y = 3;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &kind);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    MPI_Type_size(kind, &bytes);
    MPI_Reduce_local(&x, &y, 1, kind, MPI_PROD);
    CHECK(kind == again && bytes == 8 && y == 6);
    MPI_Type_contiguous(2, kind, &pair);
    MPI_Type_get_contents(pair, 1, 0, 1, &count, NULL, &again);
    CHECK(again == kind);
    MPI_Type_free(&pair);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &kind);
    CHECK(kind == MPI_COMPLEX16);
    MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &pair);
    CHECK(pair == MPI_SHORT_INT);
    MPI_Type_get_value_index(MPI_PACKED, MPI_INT, &pair);
    CHECK(pair == MPI_DATATYPE_NULL);
}

static int count_deletion(MPI_Datatype type, int key, void *value, void *state) {
    (void)type, (void)key, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void a_duplicate_has_the_attributes_but_not_the_name(void) {
    MPI_Datatype type, copy;
    int key, deletions = 0, length;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, key, &deletions);
    MPI_Type_set_name(type, "point");
    MPI_Type_dup(type, &copy);
    MPI_Type_get_name(copy, name, &length);
    CHECK(length == 0);
    MPI_Type_get_name(type, name, &length);
    CHECK(length == 5 && !strcmp(name, "point"));
    MPI_Type_free(&type), MPI_Type_free(&copy), MPI_Type_free_keyval(&key);
    CHECK(deletions == 2);
}

static void bad_arguments_are_refused_by_class(void) {
    MPI_Datatype t, predefined = MPI_INT;
    MPI_Aint at = 0;
    int n, data[2] = {1, 2}, position = 1;
    long wide = LONG_MAX;
    char packed[8];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#define REFUSED(class, call) CHECK(class_of(call) == (class))
    REFUSED(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &t));
    REFUSED(MPI_ERR_COUNT, MPI_Type_contiguous_c(1L << 62, MPI_INT, &t));
    REFUSED(MPI_ERR_TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &t));
    REFUSED(MPI_ERR_ARG, MPI_Type_vector(1, -1, 1, MPI_INT, &t));
    REFUSED(MPI_ERR_ARG, MPI_Type_indexed(1, NULL, data, MPI_INT, &t));
    REFUSED(MPI_ERR_ARG, MPI_Type_create_subarray(1, data, data, data, MPI_ORDER_C, MPI_INT, &t));
    REFUSED(MPI_ERR_ARG, MPI_Type_create_subarray(1, data, data, INTS(0), 0, MPI_INT, &t));
    REFUSED(MPI_ERR_ARG, MPI_Type_create_f90_real(99, 1, &t));
    REFUSED(MPI_ERR_TYPE, MPI_Type_free(&predefined));
    REFUSED(MPI_ERR_TYPE, MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL));
    MPI_Type_contiguous_c(2, MPI_INT, &t);
    REFUSED(MPI_ERR_TYPE, MPI_Type_get_envelope(t, &n, &n, &n, &n));
    REFUSED(MPI_ERR_ARG, MPI_Type_get_contents_c(t, 0, 0, 0, 1, NULL, NULL, NULL, &predefined));
    REFUSED(MPI_ERR_TYPE, MPI_Pack(data, 1, t, packed, 8, &position, WORLD));
    MPI_Type_free(&t);
    REFUSED(MPI_ERR_TRUNCATE, MPI_Pack(data, 2, MPI_INT, packed, 8, &position, WORLD));
    REFUSED(MPI_ERR_TRUNCATE, MPI_Unpack(packed, 8, &position, data, 2, MPI_INT, WORLD));
    REFUSED(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external_size("ebcdic", 1, MPI_INT, &at));
    REFUSED(MPI_ERR_CONVERSION, MPI_Pack_external("external32", &wide, 1, MPI_LONG, packed, 8, &at));
    CHECK(position == 1 && at == 0 && data[0] == 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

MAIN(MPI_THREAD_SINGLE, CASE(every_constructor_decodes_to_its_arguments),
     CASE(a_type_outlives_the_handle_of_its_part), CASE(sizes_past_an_int_need_the_large_forms),
     CASE(structs_travel_typed_packed_or_from_the_bottom), CASE(external32_is_big_endian),
     CASE(wide_numbers_reduce_as_c_computes_them),
     CASE(a_users_operation_sees_a_derived_types_own_layout),
     CASE(fortran_kinds_and_pairs_are_predefined),
     CASE(a_duplicate_has_the_attributes_but_not_the_name), CASE(bad_arguments_are_refused_by_class))
