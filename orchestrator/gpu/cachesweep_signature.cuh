// Spells a kernel's parameter types as Python `struct` codes in the mangled name of `probe`,
// so that arguments are checked and packed without a GPU and without being declared twice.
namespace cachesweep {
template <class T> struct Code { static constexpr char value = 'x'; };
template <class T> struct Code<T*> { static constexpr char value = 'P'; };
#define CACHESWEEP_CODE(Type, letter) \
  template <> struct Code<Type> { static constexpr char value = letter; };
CACHESWEEP_CODE(bool, '?')
CACHESWEEP_CODE(char, 'b')
CACHESWEEP_CODE(signed char, 'b')
CACHESWEEP_CODE(unsigned char, 'B')
CACHESWEEP_CODE(short, 'h')
CACHESWEEP_CODE(unsigned short, 'H')
CACHESWEEP_CODE(int, 'i')
CACHESWEEP_CODE(unsigned int, 'I')
CACHESWEEP_CODE(long, 'q')
CACHESWEEP_CODE(unsigned long, 'Q')
CACHESWEEP_CODE(long long, 'q')
CACHESWEEP_CODE(unsigned long long, 'Q')
CACHESWEEP_CODE(float, 'f')
CACHESWEEP_CODE(double, 'd')

template <char... Letters> struct Codes {};
template <class... Parameters> __device__ Codes<Code<Parameters>::value...> codes_of(void (*)(Parameters...));
template <class Signature> __global__ void probe() {}
}  // namespace cachesweep
