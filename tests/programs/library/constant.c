/* A library with one symbol, that needs no relocation. */
const int constant = 1;
