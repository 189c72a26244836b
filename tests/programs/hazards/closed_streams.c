/* closed_streams: exits with a bit set for each standard stream that is open. */
#include "hazard.h"

int main(void) {
    int streams = 0;
    for (int fd = 0; fd < 3; fd++) streams |= (fcntl(fd, F_GETFD) >= 0) << fd;
    miss();
    return streams;
}
