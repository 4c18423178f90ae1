# The planners are in both builds. Under them is a GPU, or its emulation on the host.
file(GLOB planners CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB device_kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/device/*.cu)
file(GLOB host_kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/host/*.c)
list(APPEND device_kernel_sources ${planners})
list(APPEND host_kernel_sources ${planners})
