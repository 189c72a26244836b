/* hold FILE...: maps each file, touches none, and waits for the test. */
#include "common.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) map_at(NULL, argv[i], MAP_SHARED);
    await_test("pid");
    return 0;
}
